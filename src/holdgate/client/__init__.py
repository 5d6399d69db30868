"""The read-only side that apps use."""
