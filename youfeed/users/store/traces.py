"""What leads from a user to private addresses that are not among their subscriptions.

Erasure needs it: an unfollowed feed keeps its entries, and a failed address is in the log.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from youfeed.db.database import Connection, Database
from youfeed.urls import Url, shown


async def begin_attempt(db: Database, user: str, url: Url) -> int:
    """The user is adding an address. Its password is not kept."""
    sql = "INSERT INTO typed_addresses (user_id, url) VALUES ($1, $2) RETURNING id"
    return int(await db.value(sql, user, str(url)))


async def end_attempt(db: Database, attempt: int, *, keep: bool) -> bool:
    """False if the user has been erased since it began."""
    return bool(
        await db.value(
            """
            WITH ended AS (
                UPDATE typed_addresses SET is_over = true WHERE id = $1 AND $2 RETURNING *
            ), dropped AS (
                DELETE FROM typed_addresses WHERE id = $1 AND NOT $2 RETURNING id
            ), repeated AS (
                DELETE FROM typed_addresses t USING ended
                WHERE t.user_id = ended.user_id AND t.url = ended.url AND t.is_over
            )
            SELECT EXISTS (TABLE ended) OR EXISTS (TABLE dropped)
            """,
            attempt,
            keep,
        )
    )


async def expire_attempts(db: Database, before: datetime) -> None:
    await db.execute("DELETE FROM typed_addresses WHERE typed_at < $1", before)


async def feeds_known_to(connection: Connection, user: str) -> list[int]:
    """Those that the user follows, has followed while they were unlisted, or has saved from."""
    rows = await connection.fetch(
        """
        SELECT feed_id FROM subscriptions WHERE user_id = $1
        UNION SELECT feed_id FROM former_subscriptions WHERE user_id = $1
        UNION SELECT feed_id FROM saved JOIN entries ON id = entry_id WHERE user_id = $1
        """,
        user,
    )
    return [row[0] for row in rows]


async def unwanted(connection: Connection, feed_ids: Sequence[int]) -> list[int]:
    """Those that nobody follows, and of which nobody has saved an entry."""
    rows = await connection.fetch(
        """
        SELECT id FROM feeds WHERE id = ANY($1) AND followers = 0 AND NOT EXISTS (
            SELECT FROM entries e JOIN saved ON entry_id = e.id WHERE e.feed_id = feeds.id
        )
        """,
        feed_ids,
    )
    return [row[0] for row in rows]


async def export(connection: Connection, user: str) -> dict[str, Any]:
    former = await connection.fetch(
        """
        SELECT DISTINCT f.id AS feed_id, f.url FROM former_subscriptions s
        LEFT JOIN old_ids old ON old.id = s.feed_id
        JOIN feeds f ON f.id = coalesce(old.feed_id, s.feed_id)
        WHERE user_id = $1
          AND NOT EXISTS (SELECT FROM subscriptions WHERE user_id = $1 AND feed_id = f.id)
        ORDER BY f.id
        """,
        user,
    )
    typed = await connection.fetch(
        "SELECT url, typed_at FROM typed_addresses WHERE user_id = $1 ORDER BY id", user
    )
    moved = await connection.fetch(
        "SELECT private_url FROM audiences WHERE user_id = $1 AND private_url IS NOT NULL", user
    )
    return {
        "old_addresses": [shown(row[0]) for row in moved],
        "former_subscriptions": [{"feed_id": row[0], "url": shown(row[1])} for row in former],
        "typed_addresses": [dict(row) for row in typed],
    }


async def forget_former(connection: Connection, user: str, feed_ids: Sequence[int]) -> None:
    await connection.execute(
        "DELETE FROM former_subscriptions WHERE user_id = $1 AND feed_id = ANY($2)", user, feed_ids
    )


async def delete(connection: Connection, user: str) -> list[Url]:
    """Returns the addresses that the user typed."""
    await connection.execute("DELETE FROM former_subscriptions WHERE user_id = $1", user)
    sql = "DELETE FROM typed_addresses WHERE user_id = $1 RETURNING url"
    return [Url.parse(row[0]) for row in await connection.fetch(sql, user)]
