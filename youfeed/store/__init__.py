"""All the SQL, and the embedded server."""
