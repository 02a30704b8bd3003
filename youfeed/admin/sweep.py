"""Deletes the small records that have outlived their use."""

from youfeed.db.database import Database

_STATEMENTS = (
    "DELETE FROM notes WHERE expires_at < now()",
    "DELETE FROM locks WHERE until < now() - interval '1 hour'",
    "DELETE FROM processes WHERE seen_at < now() - interval '1 hour'",
    "DELETE FROM tallies WHERE period > 'epoch' AND period < now() - interval '2 days'",
    """
    DELETE FROM turns WHERE lane IN (
        SELECT lane FROM turns WHERE last_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED
    )
    """,
)


async def sweep(db: Database) -> None:
    for statement in _STATEMENTS:
        await db.execute(statement)
