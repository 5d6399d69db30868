"""`--cheaper`: the search for the cheapest model and prompt that the gate is likely to pass."""
