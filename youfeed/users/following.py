"""`add` and `discover`: from what a person typed to a followed feed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from youfeed.context import Context
from youfeed.db import keyvalue
from youfeed.errors import Busy, Cause
from youfeed.feeds.discovery import Found, NoFeedFound, Search
from youfeed.feeds.rules.candidates import MAX_REQUESTS
from youfeed.feeds.store import moves
from youfeed.feeds.store import records as feeds
from youfeed.fetch.types import Visit, moved_from
from youfeed.formats.types import Kind, Listed
from youfeed.hashing import digest
from youfeed.model import Feed
from youfeed.polling import reading, sitemaps
from youfeed.polling.rules import outcomes as settle
from youfeed.units import MINUTE
from youfeed.urls import Url, readings, shown
from youfeed.users.store import subscriptions

_FAILURE_REMEMBERED = 10 * MINUTE

Candidate = dict[str, Any]


@dataclass(frozen=True)
class Followed:
    feed: Feed
    is_new: bool
    new_entries: int = 0
    others: list[Candidate] = field(default_factory=list)
    # Why the first request has yet to be made, if it has.
    delay: str | None = None


async def follow(
    context: Context,
    user: str,
    source: str,
    *,
    sitemap: bool = False,
    fresh: bool = False,
    most: int | None = None,
) -> Followed:
    """`fresh` ignores a remembered discovery, and `most` limits the user's subscriptions."""
    db = context.db
    key = site_key(source)
    async with context.locks.hold(key):
        try:
            if sitemap:
                return await _follow_sitemap(context, user, source)
            best, listed = await _find(
                context, source, key, None if fresh else await _recall(context, key)
            )
        except Busy as busy:
            if sitemap:
                raise
            # A long Crawl-delay is no reason to refuse: the first poll will wait for its turn.
            url = readings(source)[0]
            row = subscriptions.Imported(url, Listed(source), db.now())
            _, added = await subscriptions.import_feeds(db, user, [row], most)
            return Followed(await feeds.resolve(db, url.full), bool(added), delay=str(busy))
        if best.known:
            followed = Followed(
                best.known, await subscriptions.follow(db, user, best.known.id, most)
            )
        else:
            assert best.response and best.document
            read = partial(
                reading.of_document, context, response=best.response, document=best.document
            )
            followed = await _adopt(context, user, best.url, Kind.FEED, read, most)
        await moves.point_at(db, best.url, best.old_urls)
        return replace(followed, others=_shown(listed[1:]))


async def discover(context: Context, source: str, *, fresh: bool = False) -> list[Candidate]:
    key = site_key(source)
    async with context.locks.hold(key):
        remembered = None if fresh else await _recall(context, key)
        return _shown(remembered or (await _find(context, source, key, None))[1])


def site_key(source: str) -> str:
    """Those who add one site at the same time take turns, and so share the first one's answer."""
    return f"discovery {digest(readings(source)[0].full)}"


async def _recall(context: Context, key: str) -> list[Candidate] | None:
    answer: list[Candidate] | str | None = await keyvalue.get(context.db, key)
    if isinstance(answer, str):
        raise NoFeedFound(Cause.NOT_A_FEED, answer)
    return answer


async def _find(
    context: Context, source: str, key: str, remembered: list[Candidate] | None
) -> tuple[Found, list[Candidate]]:
    search = Search(context, source, Visit(most_requests=MAX_REQUESTS))
    try:
        found = await search.run(Url.parse(remembered[0]["url"]) if remembered else None)
    except NoFeedFound as failure:
        if failure.is_final and failure.cause is Cause.NOT_A_FEED:
            lifetime = min(_FAILURE_REMEMBERED, context.band.shortest)
            await keyvalue.put(context.db, key, str(failure), lifetime)
        raise
    listed: list[Candidate] = [{"url": feed.url.full, "title": feed.title} for feed in found]
    if search.has_searched:
        await keyvalue.put(context.db, key, listed, context.band.longest)
    elif remembered:
        listed += remembered[1:]
    return found[0], listed


async def _follow_sitemap(context: Context, user: str, source: str) -> Followed:
    found = await sitemaps.find(context, source, Visit(most_requests=MAX_REQUESTS))
    if isinstance(found, Feed):
        return Followed(found, await subscriptions.follow(context.db, user, found.id))
    url, first = found
    followed = await _adopt(context, user, url, Kind.SITEMAP, lambda _: first, None)
    await moves.point_at(context.db, url, moved_from(first.response.redirects))
    return followed


async def _adopt(
    context: Context,
    user: str,
    url: Url,
    kind: Kind,
    read: Callable[[Feed], reading.Reading],
    most: int | None,
) -> Followed:
    """Follow what has just been fetched, and store that same response as its poll."""
    lease = context.settings.lease
    feed, is_new = await subscriptions.adopt(context.db, user, url, kind, lease, most)
    if feed.lease is None:
        return Followed(feed, is_new)
    result = await settle.succeed(context, feed, read(feed))
    return Followed(result.feed, is_new, result.new)


def _shown(listed: list[Candidate]) -> list[Candidate]:
    return [candidate | {"url": shown(candidate["url"])} for candidate in listed]
