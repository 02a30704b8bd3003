"""Deleting entries, and the rows of the change log that tell of none."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from youfeed.db.connector import Connection
from youfeed.db.database import Database
from youfeed.entries import changes
from youfeed.entries.changes import ChangeKind

_DELETED_AT_ONCE = 5000
# For feeds that have been read since, or are polled no more. It takes one step a feed.
_RESUME_EXPIRY = """
    WITH RECURSIVE paused (feed, since) AS (
        SELECT 0::bigint, NULL::timestamptz
        UNION ALL
        SELECT next.* FROM paused, LATERAL (
            SELECT feed_id, expiry_paused_at FROM entries
            WHERE feed_id > feed AND expiry_paused_at IS NOT NULL ORDER BY 1, 2 LIMIT 1
        ) AS next
    )
    UPDATE entries SET expiry_paused_at = NULL WHERE id = ANY(ARRAY(
        SELECT id FROM entries WHERE expiry_paused_at IS NOT NULL AND feed_id = ANY(ARRAY(
            SELECT feed FROM paused JOIN poll_states ON feed_id = feed
            WHERE last_success_at > since OR next_poll_at IS NULL
        )) FOR NO KEY UPDATE SKIP LOCKED
    ))
"""


async def delete(connection: Connection, ids: Sequence[int]) -> None:
    """They leave every saved list too."""
    gone = await connection.fetch("DELETE FROM entries WHERE id = ANY($1) RETURNING id", ids)
    await changes.record(connection, ChangeKind.DELETED, sorted(row[0] for row in gone))


async def expire(db: Database, left_before: datetime) -> int:
    """Delete the entries that left their feed long ago, but for those that someone has saved.

    While a feed that we poll is late or failing, its time stands still. Its next success then
    calls `postpone_expiry`.
    """
    await db.by_key.execute(_RESUME_EXPIRY)
    is_old = "missing_since < $1 AND expiry_paused_at IS NULL"
    is_saved = "SELECT true FROM saved WHERE entry_id = entries.id LIMIT 1"
    watched_until = "last_success_at + make_interval(secs => interval_seconds)"
    is_early = f"""
        SELECT true FROM poll_states WHERE feed_id = entries.feed_id AND next_poll_at IS NOT NULL
           AND coalesce(missing_since + (now() - ({watched_until})) >= $1, true)
    """
    # A paused entry leaves the index that is scanned here, so it is looked at only once.
    pause = f"""
        UPDATE entries SET expiry_paused_at = now() WHERE id = ANY(ARRAY(
            SELECT id FROM entries WHERE {is_old} AND ({is_early})
            LIMIT {_DELETED_AT_ONCE} FOR NO KEY UPDATE SKIP LOCKED
        ))
    """
    while await db.by_key.execute(pause, left_before):
        pass
    expired = f"{is_old} AND ({is_early}) IS NULL AND ({is_saved}) IS NULL"
    return await _delete_where(db, expired, left_before)


async def postpone_expiry(connection: Connection, seconds_by_feed: Mapping[int, float]) -> None:
    await connection.execute(
        """
        UPDATE entries SET missing_since = least(missing_since + make_interval(secs => gap), now())
        FROM unnest($1::bigint[], $2::float8[]) AS unwatched (feed, gap)
        WHERE feed_id = feed AND missing_since IS NOT NULL
        """,
        list(seconds_by_feed),
        list(seconds_by_feed.values()),
    )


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
        kind IN ('{ChangeKind.ADDED}', '{ChangeKind.EDITED}', '{ChangeKind.GROUPED}')
        AND NOT EXISTS (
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
