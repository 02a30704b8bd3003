"""Runs on the connection that youfeed.db.schema hands over, under its lock."""

from alembic import context

if "connection" not in context.config.attributes:
    raise SystemExit("youfeed migrates its database on first use: run `youfeed status`.")

context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
