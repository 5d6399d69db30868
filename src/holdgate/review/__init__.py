"""The review page: a server on loopback, and in `page/` what the browser runs."""
