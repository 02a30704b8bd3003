"""PostgreSQL: the pool, migrations, backups and the embedded server."""
