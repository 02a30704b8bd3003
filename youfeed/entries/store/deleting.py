"""What an entry shows of itself, and deleting entries."""

from collections.abc import Sequence
from datetime import datetime

from youfeed.db.database import Connection, Database, under_host

PUBLIC_COLUMNS = """
    e.id, e.feed_id, e.url, e.title, e.summary, e.author, e.image_url,
    e.published_at, e.first_seen_at
"""
_DELETED_AT_ONCE = 5000


async def delete_entries(connection: Connection, ids: Sequence[int]) -> None:
    await connection.execute(
        """
        WITH gone AS (DELETE FROM entries WHERE id = ANY($1) RETURNING id)
        INSERT INTO changes (kind, ids)
        SELECT 'deleted', array_agg(id ORDER BY id) FROM gone HAVING count(*) > 0
        """,
        ids,
    )


async def expire(db: Database, left_before: datetime) -> int:
    """Delete the entries that left their feed long ago."""
    return await _delete_where(db, "missing_since < $1", left_before)


async def purge_host(db: Database, host: str) -> int:
    # Polls under way lose their lease, and the next poll reads the whole feed again.
    await db.execute(
        f"""
        UPDATE feeds SET etag = NULL, last_modified = NULL, body_hash = NULL, parts = NULL,
            lease = NULL, lease_until = NULL, revision = revision + 1
        WHERE {under_host("host", "$1")}
        """,
        host,
    )
    return await _delete_where(
        db, f"feed_id = ANY(ARRAY(SELECT id FROM feeds WHERE {under_host('host', '$1')}))", host
    )


async def _delete_where(db: Database, condition: str, argument: object) -> int:
    async def delete_some(connection: Connection) -> int:
        rows = await connection.fetch(
            f"SELECT id FROM entries WHERE {condition} LIMIT {_DELETED_AT_ONCE} FOR UPDATE",
            argument,
        )
        await delete_entries(connection, [row[0] for row in rows])
        return len(rows)

    total = 0
    while deleted := await db.by_key.transaction(delete_some):
        total += deleted
    return total
