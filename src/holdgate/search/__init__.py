"""Searches for a better prompt. `search` is the loop, `worker` its process, and `optimizers` other people's loops."""
