"""Runs one version on rows, whatever its kind, and scores the answers. Search, eval, gate and watch all call it."""
