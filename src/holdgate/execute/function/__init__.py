"""Runs a Python function in the sandbox."""
