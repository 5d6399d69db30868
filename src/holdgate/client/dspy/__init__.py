"""Puts a version into a DSPy program. Apps, gate and search all use this."""
