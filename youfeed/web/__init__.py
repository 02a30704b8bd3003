"""The gate: the only code that sends a request."""
