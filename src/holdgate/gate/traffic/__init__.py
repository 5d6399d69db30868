"""The gate on unlabelled traffic, which asks people only about the rows on which two versions differ."""
