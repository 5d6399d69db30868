"""Numbers in, numbers out: tests, bounds and simulations, with no I/O."""
