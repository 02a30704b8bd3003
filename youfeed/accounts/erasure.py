"""All that is held about a user: giving it to them, and deleting it.

Erasure needs it: an unfollowed feed keeps its entries, and a failed address is in the log.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from youfeed.db import keyvalue
from youfeed.db.connector import Connection
from youfeed.db.database import Database
from youfeed.entries import merging
from youfeed.errors import NotFound
from youfeed.feeds import catalogue, records
from youfeed.fetch import request_log
from youfeed.parsing.links import feed_address
from youfeed.reading import selections, subscriptions
from youfeed.reading.types import Followed
from youfeed.urls import Url, readings, shown


async def export_traces(connection: Connection, user: str) -> dict[str, Any]:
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


class UserPart(NamedTuple):
    """What one feature keeps about users. Both functions take a connection and the user."""

    # Its part of the user's document, under keys of its own.
    export: Callable[[Connection, str], Awaitable[Mapping[str, Any]]]
    # In the erasure's one transaction.
    erase: Callable[[Connection, str], Awaitable[object]]


class UserData:
    def __init__(self, db: Database, holdings: Sequence[UserPart]) -> None:
        self._db = db
        self._holdings = [*holdings, UserPart(_export_results, keyvalue.delete_owned)]

    async def export(self, user: str) -> dict[str, Any]:
        document = {"user": user, **await state_of(self._db, user)}

        async def gather(connection: Connection) -> None:
            document.update(await export_traces(connection, user))
            for holding in self._holdings:
                document.update(await holding.export(connection, user))

        await self._db.run(gather)
        return document

    async def holds_any(self, user: str) -> bool:
        return any(held for key, held in (await self.export(user)).items() if key != "user")

    async def erase(self, user: str) -> None:
        """With the unlisted feeds that were the user's alone, and those feeds' entries."""

        async def erase(connection: Connection) -> None:
            private = await catalogue.lock_unlisted(
                connection, await feeds_known_to(connection, user)
            )
            left = await merging.leave_audiences(connection, user)
            await delete_state(connection, user)
            for holding in self._holdings:
                await holding.erase(connection, user)
            typed = [*await delete_traces(connection, user), *map(Url.parse, left)]
            await _forget(connection, private, typed, self._db.now())

        await self._db.transaction(erase)


async def erasably(
    db: Database, user: str, source: str, follow: Callable[[], Awaitable[Followed]]
) -> Followed:
    """Follow what a user typed, so that erasing the user leaves nothing of it, even meanwhile."""
    url, followed = feed_address(readings(source)[0]), None
    attempt = await begin_attempt(db, user, url)
    try:
        followed = await follow()
    finally:
        is_public = followed is not None and followed.feed.listed and url.is_home_page
        if not await end_attempt(db, attempt, keep=not is_public):
            await _undo(db, user, url, [followed.feed.id] if followed else [])
            raise NotFound("The user was deleted while this request was under way.") from None
    return followed


async def expire_traces(db: Database) -> None:
    """A typed address is needed for as long as the request log may hold it."""
    await expire_attempts(db, db.now() - request_log.LOG_KEPT - timedelta(days=1))


async def _undo(db: Database, user: str, typed: Url, feed_ids: list[int]) -> None:
    async def undo(connection: Connection) -> None:
        private = await catalogue.lock_unlisted(connection, feed_ids)
        for feed_id in feed_ids:
            await subscriptions.unsubscribe(connection, user, feed_id)
        await forget_former(connection, user, private)
        await _forget(connection, private, [typed], db.now())

    await db.transaction(undo)


async def _forget(
    connection: Connection, private: Sequence[int], typed: Sequence[Url], now: datetime
) -> None:
    erased = await catalogue.erase(connection, await unwanted(connection, private), now)
    own = {*typed, *erased}
    # An app may have looked at a members' page without saying for whom.
    own.update(
        url for url in await request_log.what_led_to(connection, erased) if not url.is_home_page
    )
    # An address at which others still follow a feed is theirs as well.
    secret = await catalogue.unknown_addresses(connection, list(own))
    requested = map(Url.parse, await request_log.erase_logged_paths(connection, secret))
    gone = await catalogue.unknown_addresses(connection, list({*secret, *requested}))
    await keyvalue.delete_mentioning(
        connection, [url.authority + url.target for url in gone if url.target != "/"]
    )


async def _export_results(connection: Connection, user: str) -> dict[str, Any]:
    return {"background_results": await keyvalue.owned(connection, user)}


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


async def forget_former(connection: Connection, user: str, feed_ids: Sequence[int]) -> None:
    await connection.execute(
        "DELETE FROM former_subscriptions WHERE user_id = $1 AND feed_id = ANY($2)", user, feed_ids
    )


async def delete_traces(connection: Connection, user: str) -> list[Url]:
    """Returns the addresses that the user typed."""
    await connection.execute("DELETE FROM former_subscriptions WHERE user_id = $1", user)
    sql = "DELETE FROM typed_addresses WHERE user_id = $1 RETURNING url"
    return [Url.parse(row[0]) for row in await connection.fetch(sql, user)]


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
            for own in await subscriptions.subscriptions(db, user)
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
        "mutes": await selections.mutes(db.by_key, user),
    }


async def delete_state(connection: Connection, user: str) -> list[int]:
    """In the caller's transaction. Returns the feeds that the user followed, which stay locked."""
    await records.lock(connection, await subscriptions.followed_ids(connection, user))
    await subscriptions.lock_user(connection, user)
    feed_ids = await subscriptions.unsubscribe(connection, user, None)
    for table in ("watermarks", "marks", "saved", "mutes"):
        await connection.execute(f"DELETE FROM {table} WHERE user_id = $1", user)
    return feed_ids
