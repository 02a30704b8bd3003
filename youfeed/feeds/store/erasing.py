"""Deleting private feeds without a trace, but for what their sites have told us."""

from collections.abc import Sequence
from datetime import datetime

from youfeed import entries, fetch
from youfeed.db import keyvalue
from youfeed.db.database import Connection
from youfeed.errors import Cause
from youfeed.feeds.rules.candidates import standing_failure
from youfeed.feeds.store.rows import FEED_AT, by_ids, lock
from youfeed.feeds.types import Feed
from youfeed.fetch.rules.failures import PastFailure
from youfeed.hashing import digest
from youfeed.urls import Url


async def lock_unlisted(connection: Connection, ids: Sequence[int]) -> list[int]:
    """Lock all these feeds, and return the present ids of those that are not listed."""
    present = list((await lock(connection, ids)).values())
    rows = await connection.fetch("SELECT id FROM feeds WHERE id = ANY($1) AND NOT listed", present)
    return [row[0] for row in rows]


async def erase(connection: Connection, ids: Sequence[int], now: datetime) -> list[Url]:
    """Of locked feeds that nobody follows. Returns their addresses, present and past."""
    old_urls: dict[int, list[str]] = {}
    sql = "DELETE FROM old_urls WHERE feed_id = ANY($1) RETURNING feed_id, url"
    for feed_id, url in await connection.fetch(sql, ids):
        old_urls.setdefault(feed_id, []).append(url)
    await entries.erase(connection, ids)
    addresses: list[Url] = []
    for feed in await by_ids(connection, ids):
        urls = [Url.parse(url) for url in (feed.url, *old_urls.get(feed.id, ()))]
        # Or deleting a user would be a way to have a site that refused us asked again.
        if past := standing_failure(feed, now) or await _erased_again(connection, feed, now):
            await fetch.remember_failure(connection, urls, past)
        addresses += urls
    for statement in (
        "DELETE FROM old_ids WHERE feed_id = ANY($1)",
        "DELETE FROM polls WHERE feed_id = ANY($1)",
        "DELETE FROM discovered_urls d USING feeds f WHERE f.id = ANY($1) AND d.url = f.url",
        "DELETE FROM feeds WHERE id = ANY($1)",
    ):
        await connection.execute(statement, ids)
    return addresses


async def unknown_addresses(connection: Connection, urls: Sequence[Url]) -> list[Url]:
    """Those that name no feed."""
    rows = await connection.fetch(
        f"SELECT {FEED_AT.format(url='given.url')} FROM unnest($1::text[]) AS given (url)",
        [url.full for url in urls],
    )
    return [url for url, row in zip(urls, rows, strict=True) if row[0] is None]


async def _erased_again(connection: Connection, feed: Feed, now: datetime) -> PastFailure | None:
    """An erased feed is new to whoever adds it next, but only once before it would be due."""
    read_at, due_at = feed.poll.last_polled_at, feed.poll.due_at
    if not (read_at and due_at and due_at > now):
        return None
    is_first = await keyvalue.note_once(connection, f"erased {digest(feed.url)}", due_at)
    return None if is_first else PastFailure(Cause.BUSY, None, read_at, due_at)
