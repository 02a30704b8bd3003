"""Imports a subscription list, making no request."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from youfeed import feeds
from youfeed.db.database import Connection, Database
from youfeed.errors import FormatError, TooMany
from youfeed.formats.lists import read_list
from youfeed.formats.lists.rows import Subscriptions
from youfeed.formats.types import Kind
from youfeed.polling.rules.schedule import Band
from youfeed.settings import Settings
from youfeed.threads import compute
from youfeed.users.store import subscriptions
from youfeed.users.types import MAX_SUBSCRIPTIONS

# Of a list that comes over HTTP.
MAX_BODY = 5 * 2**20
_CHUNK = 5000
# Up to this many feeds are due at once. More are spread over the shortest interval, and a huge
# list over up to the longest, at this many seconds a feed.
_SMALL = 100
_STEP = 0.05


def read(body: bytes, name: str, most_rows: int | None = None) -> Subscriptions:
    try:
        return read_list(body, most_rows)
    except FormatError as error:
        raise type(error)(f"{name} cannot be imported: {error}.") from None


async def import_own(db: Database, settings: Settings, user: str, body: bytes) -> dict[str, Any]:
    """A reader's import, all or nothing."""
    most_rows = 4 * MAX_SUBSCRIPTIONS  # A feed has a row in each of its folders.
    listed = await compute(lambda: read(body, "The body", most_rows), is_heavy=True)
    if not listed.found:
        raise FormatError("The body lists no feed: send OPML, CSV or one URL a line.")
    if len(listed.found) > MAX_SUBSCRIPTIONS:
        raise TooMany(MAX_SUBSCRIPTIONS)
    return await store(db, settings, user, listed, most=MAX_SUBSCRIPTIONS)


async def store(
    db: Database,
    settings: Settings,
    user: str | None,
    listed: Subscriptions,
    progress: Callable[[int], None] = lambda _: None,
    most: int | None = None,
    *,
    by_operator: bool = False,
    publish: bool = False,
) -> dict[str, Any]:
    """`publish` lists the feeds as well. With no user they are only listed, to be followed later.

    The way that a list came says whether it is `by_operator`, never its user's name.
    """
    by_operator, found = by_operator or publish or user is None, listed.found
    if not by_operator:  # A sitemap costs its site many requests, so it is not a reader's to ask.
        found = {url: replace(feed, kind=Kind.FEED) for url, feed in found.items()}
    count, now = len(found), db.now()
    span = Band.of(settings).clamp(count * _STEP) if count > _SMALL else 0
    rows = [
        subscriptions.Imported(url, feed, now + timedelta(seconds=span * place / count))
        for place, (url, feed) in enumerate(found.items())
    ]

    async def add(connection: Connection, chunk: list[subscriptions.Imported]) -> dict[str, int]:
        ids, created, followed = await subscriptions.subscribe(
            connection, user, chunk, most, by_operator=by_operator
        )
        counts = {"new_feeds": created, "followed": followed}
        if publish or user is None:
            public = set(await feeds.publish(connection, ids, insists=publish))
            counts["listed"] = sum(feed_id in public for feed_id in ids)
        return counts

    totals = Counter(read=count, new_feeds=0, followed=0)
    for start in range(0, count, _CHUNK):
        chunk = rows[start : start + _CHUNK]
        totals.update(await db.by_key.transaction(partial(add, chunk=chunk)))
        progress(len(chunk))
    return {**totals, "skipped": [skipped._asdict() for skipped in listed.skipped]}
