"""Runs a DSPy program in the sandbox."""
