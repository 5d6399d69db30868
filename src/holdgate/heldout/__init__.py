"""The only reader of held-out rows and of the label queue."""
