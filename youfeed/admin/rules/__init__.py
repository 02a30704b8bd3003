"""Pure rules: no I/O, and the time and randomness are passed in."""
