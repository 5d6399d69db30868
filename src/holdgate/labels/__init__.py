"""What a label is, how much it counts, and what the labels of some rows say about each other."""
