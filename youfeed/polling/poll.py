"""One poll of one claimed feed: gate, read, decide, commit."""

from collections.abc import Callable
from dataclasses import replace

from youfeed.context import Context
from youfeed.errors import HOLDS, PAUSES, REFUSALS, Cause, FetchError
from youfeed.feeds.discovery import NoFeedFound, Search
from youfeed.feeds.rules.candidates import MAX_REQUESTS
from youfeed.feeds.store.moves import move
from youfeed.fetch.rules.validators import conditions
from youfeed.fetch.types import Request, Response, Visit
from youfeed.formats.types import Kind
from youfeed.model import Feed, Purpose
from youfeed.polling import reading, sitemaps
from youfeed.polling.rules import outcomes as settle
from youfeed.polling.rules.outcomes import Result
from youfeed.urls import Url

# Seconds that a poll waits for its turn. One that was sent away before waits longer, so that
# newly due feeds cannot keep taking its place.
_PATIENCE = 2
_PATIENCE_AFTER_QUEUEING = 6
# An imported site is searched again after a passing failure, but not for ever.
_SEARCHES = 8
_ENDS_DISCOVERY = {*REFUSALS, *PAUSES, *HOLDS, Cause.BUSY, Cause.GONE}


async def poll(context: Context, feed: Feed, is_ours: Callable[[], bool]) -> Result:
    with context.gate.bodies.share() as share:
        visit = Visit(
            patience=_PATIENCE_AFTER_QUEUEING if feed.queued_until else _PATIENCE,
            can_come_back=True,
            most_requests=MAX_REQUESTS if feed.source else None,
            feed=feed,
            is_wanted=is_ours,
            share=share,
        )
        try:
            if feed.kind is Kind.SITEMAP:
                return await settle.succeed(
                    context, feed, await sitemaps.read(context, feed, visit)
                )
            return await _poll_feed(context, feed, visit)
        except FetchError as error:
            feed = replace(feed, crawl_delay=visit.crawl_delay or feed.crawl_delay)
            return await _after_error(context, feed, visit, error)


async def _after_error(context: Context, feed: Feed, visit: Visit, error: FetchError) -> Result:
    has_asked = visit.has_asked_for_content
    if error.cause is Cause.BUSY:
        return await settle.defer(context, feed, error, has_asked=has_asked)
    # A hold on another host, met after a redirect or in discovery, is the feed's own trouble.
    if error.cause in HOLDS and not has_asked and error.host == Url.parse(feed.url).host:
        return await settle.defer(context, feed, error, has_asked=False)
    if isinstance(error, NoFeedFound) and error.has_searched:
        is_last_try = error.is_final or feed.health.failures >= _SEARCHES
        feed = replace(feed, source=None) if is_last_try else feed
    return await settle.fail(context, feed, error)


async def _poll_feed(context: Context, feed: Feed, visit: Visit) -> Result:
    url = Url.parse(feed.url)
    request = Request(url, Purpose.FEED, conditions(feed.validators, context.db.now()))
    response: Response | None = None
    try:
        response = await context.gate.fetch(request, visit)
        if visit.crawl_delay != feed.crawl_delay:
            feed = replace(feed, crawl_delay=visit.crawl_delay)
        if same := reading.unchanged(context, feed, response):
            return await settle.succeed(context, feed, same)
        async with context.documents:
            document = await reading.parse(
                context, response.body, response.url, response.content_type
            )
            fresh = reading.of_document(context, feed, response, document)
            return await settle.succeed(context, feed, fresh)
    except FetchError as error:
        if feed.source is None or error.cause in _ENDS_DISCOVERY:
            raise
        if visit.share:  # Or the search's downloads could wait for room that this one holds.
            visit.share.release()
        search = Search(context, feed.source, visit, first_answer=response or error)
    return await _discover(context, feed, search)


async def _discover(context: Context, feed: Feed, search: Search) -> Result:
    """The first poll of an imported address that turns out to be a site's."""
    best = (await search.run())[0]
    if best.response and best.document:
        fresh = reading.of_document(context, feed, best.response, best.document)
        return await settle.succeed(context, feed, replace(fresh, found_at=best.url))
    survivor = await move(context.db, feed.id, best.url, restart=False)
    return Result(replace(feed, id=survivor, url=best.url.full), "merged")
