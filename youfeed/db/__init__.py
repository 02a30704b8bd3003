"""PostgreSQL: connections, migrations, and the few tables that belong to no feature."""
