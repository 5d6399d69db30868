"""From a candidate to a signed verdict: checks, attempts, the comparison and its guards."""
