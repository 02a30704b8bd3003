"""All that this feature holds about one user."""

from typing import Any

from youfeed import feeds
from youfeed.db.database import Connection, Database
from youfeed.users.store import folders, mutes, subscriptions


async def state_of(db: Database, user: str) -> dict[str, Any]:
    """As plain values, ready for JSON."""

    async def rows(sql: str) -> list[dict[str, Any]]:
        return [dict(row.items()) for row in await db.by_key.fetch(sql, user)]

    since = await db.by_key.fetch(
        "SELECT feed_id, followed_at FROM subscriptions WHERE user_id = $1", user
    )
    followed_at = {row[0]: row[1] for row in since}
    return {
        "subscriptions": [
            own.as_dict() | {"followed_at": followed_at.get(own.feed.id)}
            for own in await folders.subscriptions(db, user)
        ],
        "read_up_to": await rows("""
            SELECT feed_id, read_to AS entry_id, spared AS "except" FROM watermarks
            WHERE user_id = $1 ORDER BY feed_id
        """),
        "marks": await rows("""
            SELECT entry_id, is_read AS read, marked_at FROM marks
            WHERE user_id = $1 ORDER BY marked_at, entry_id
        """),
        "saved": await rows("""
            SELECT entry_id, url, title FROM saved JOIN entries ON id = entry_id
            WHERE user_id = $1 ORDER BY entry_id
        """),
        "mutes": await mutes.mutes(db.by_key, user),
    }


async def delete_state(connection: Connection, user: str) -> list[int]:
    """In the caller's transaction. Returns the feeds that the user followed, which stay locked."""
    await feeds.lock(connection, await subscriptions.followed_ids(connection, user))
    await subscriptions.lock_user(connection, user)
    feed_ids = await subscriptions.unsubscribe(connection, user, None)
    for table in ("watermarks", "marks", "saved", "mutes"):
        await connection.execute(f"DELETE FROM {table} WHERE user_id = $1", user)
    return feed_ids
