"""Pure decisions. The time and the randomness are passed in."""
