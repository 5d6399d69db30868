"""From the marks of one or more versions to what a person wants to know about them."""
