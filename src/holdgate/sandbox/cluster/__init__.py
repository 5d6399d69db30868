"""Confined children on an existing Ray cluster: link (in the owner) -> driver (beside it) -> station (on a node)."""
