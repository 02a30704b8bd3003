"""The SQL of passwords, sessions and wrong attempts."""
