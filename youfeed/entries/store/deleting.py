"""Deleting entries, and the rows of the change log that tell of none."""

from collections.abc import Sequence
from datetime import datetime

from youfeed import changes
from youfeed.changes import Kind
from youfeed.db.database import Connection, Database

_DELETED_AT_ONCE = 5000


async def delete(connection: Connection, ids: Sequence[int]) -> None:
    """They leave every saved list too."""
    gone = await connection.fetch("DELETE FROM entries WHERE id = ANY($1) RETURNING id", ids)
    await changes.record(connection, Kind.DELETED, sorted(row[0] for row in gone))


async def expire(db: Database, left_before: datetime) -> int:
    """Delete the entries that left their feed long ago, but for those that someone has saved."""
    is_saved = "SELECT true FROM saved WHERE entry_id = entries.id LIMIT 1"
    return await _delete_where(db, f"missing_since < $1 AND ({is_saved}) IS NULL", left_before)


async def purge(db: Database, feed_ids: Sequence[int]) -> int:
    return await _delete_where(db, "feed_id = ANY($1)", feed_ids)


async def erase(connection: Connection, feed_ids: Sequence[int]) -> None:
    """All of these feeds' entries."""
    rows = await connection.fetch("SELECT id FROM entries WHERE feed_id = ANY($1)", feed_ids)
    await delete(connection, [row[0] for row in rows])
    await connection.execute("DELETE FROM takedown_sightings WHERE feed_id = ANY($1)", feed_ids)


async def prune_changes(db: Database) -> None:
    """A row stays while it is the first or the latest that tells of some entry."""
    await changes.prune(
        db,
        f"""
        kind IN ('{Kind.ADDED}', '{Kind.EDITED}', '{Kind.GROUPED}') AND NOT EXISTS (
            SELECT FROM entries e WHERE e.id = ANY(ids) AND change.id IN (change_id, added_in)
        )
        """,
    )


async def _delete_where(db: Database, condition: str, argument: object) -> int:
    async def delete_some(connection: Connection) -> int:
        rows = await connection.fetch(
            f"SELECT id FROM entries WHERE {condition} LIMIT {_DELETED_AT_ONCE} FOR UPDATE",
            argument,
        )
        # Asked again under the locks, to see what was saved while they were waited for.
        rows = rows and await connection.fetch(
            f"SELECT id FROM entries WHERE id = ANY($2) AND {condition}",
            argument,
            [row[0] for row in rows],
        )
        await delete(connection, [row[0] for row in rows])
        return len(rows)

    total = 0
    while deleted := await db.by_key.transaction(delete_some):
        total += deleted
    return total
