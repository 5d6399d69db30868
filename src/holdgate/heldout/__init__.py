"""The only reader of held-out rows."""
