"""The SQL of passwords and sessions."""
