"""The live loop: outcomes as evidence, and what follows from them."""
