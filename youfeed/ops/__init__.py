"""The embedded server, backup and restore."""
