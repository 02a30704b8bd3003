"""Running a PostgreSQL of our own, and backup and restore."""
