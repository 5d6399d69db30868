"""Everything that a user can do: `Project` and `Task`, with one module for each command."""
