"""Entries that are waiting for a picture from their page."""

from datetime import datetime

from youfeed.db.database import Database


async def next_wanted(db: Database, feed_id: int, since: datetime) -> tuple[int, str] | None:
    """The newest one's id and link; none for a feed that is unfollowed or in trouble."""
    row = await db.by_key.row(
        """
        SELECT id, url FROM entries
        WHERE feed_id = $1 AND published_at > $2
          AND image_url IS NULL AND url IS NOT NULL AND NOT image_looked_up AND audience IS NULL
          AND (SELECT state = 'active' FROM feed_states WHERE id = $1)
        ORDER BY published_at DESC, id DESC LIMIT 1
        """,
        feed_id,
        since,
    )
    return (row["id"], row["url"]) if row else None


async def none_left(db: Database, feed_id: int, known_until: datetime | None) -> None:
    await db.by_key.execute(
        "UPDATE poll_states SET images_until = NULL WHERE feed_id = $1 AND images_until = $2",
        feed_id,
        known_until,
    )


async def mark(db: Database, entry_id: int, *, looked_up: bool) -> bool:
    """Returns whether that was a change, so that only one process looks an entry up."""
    sql = "UPDATE entries SET image_looked_up = $2 WHERE id = $1 AND image_looked_up <> $2"
    return bool(await db.by_key.execute(sql, entry_id, looked_up))
