"""The only ways to change what is served."""
