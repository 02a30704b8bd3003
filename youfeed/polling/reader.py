"""Reads a poll's response, doing the least work: a 304, then the body's hash, then a parser."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from youfeed import feeds
from youfeed.db.database import Database
from youfeed.errors import HOLDS, PAUSES, REFUSALS, Cause, FetchError
from youfeed.feeds import Feed
from youfeed.feeds.discovery import Discovery
from youfeed.feeds.parsing import parse
from youfeed.feeds.probes import Found
from youfeed.feeds.rules.candidates import is_left_alone
from youfeed.feeds.search import NoFeedFound
from youfeed.fetch.types import Response
from youfeed.fetch.visit import Visit
from youfeed.formats.types import Kind
from youfeed.polling.rules import readings
from youfeed.polling.sitemaps import Sitemaps
from youfeed.polling.types import Reading
from youfeed.settings import Settings
from youfeed.urls import Url

# Documents that may be in memory as trees at once; a tree is several times its body.
_DOCUMENTS_OPEN = 32
# With more bodies than this waiting to be parsed, the worker claims no more feeds.
_LONG_QUEUE = 64
# An imported site is searched again after a passing failure, but not for ever.
_SEARCHES = 8
_ENDS_DISCOVERY = {*REFUSALS, *PAUSES, *HOLDS, Cause.BUSY, Cause.GONE}


class _LeadsTo(Exception):
    def __init__(self, feed: Feed) -> None:
        self.feed = feed


class Reader:
    def __init__(
        self, settings: Settings, db: Database, discovery: Discovery, sitemaps: Sitemaps
    ) -> None:
        self._settings = settings
        self._db = db
        self._discovery = discovery
        self._sitemaps = sitemaps
        self._documents = asyncio.Semaphore(_DOCUMENTS_OPEN)
        self._bodies_waiting = 0

    @property
    def is_behind(self) -> bool:
        return self._bodies_waiting > _LONG_QUEUE

    async def read(
        self, feed: Feed, fetching: Awaitable[Response], visit: Visit, memory: AsyncExitStack
    ) -> Reading | Found:
        """A parsed document counts against the process's limit until `memory` is closed."""
        if not feed.poll.last_success_at:
            visit.before_hop = partial(self._spare_stopped_feed, visit)
        try:
            return await self._read(feed, fetching, visit, memory)
        except _LeadsTo as stopped:
            return Found.of_known(stopped.feed)

    async def _spare_stopped_feed(self, visit: Visit, url: Url) -> None:
        """Importing an address that redirects to a stopped feed must not have that asked for."""
        other = await feeds.by_url(self._db, url) if visit.redirects else None
        is_another = other and visit.feed and other.id != visit.feed.id
        if other and is_another and is_left_alone(other, self._db.now()):
            raise _LeadsTo(other)

    async def _read(
        self, feed: Feed, fetching: Awaitable[Response], visit: Visit, memory: AsyncExitStack
    ) -> Reading | Found:
        if feed.kind is Kind.SITEMAP:
            return await self._sitemaps.read(await fetching, visit, feed.poll)
        response: Response | None = None
        try:
            response = await fetching
            return await self._read_feed(feed, response, memory)
        except FetchError as error:
            if feed.source is None or error.cause in _ENDS_DISCOVERY:
                raise
            if visit.share:  # Or the search's downloads could wait for room that this one holds.
                visit.share.release()
            return await self._discover(feed, feed.source, visit, response or error)

    async def _read_feed(self, feed: Feed, response: Response, memory: AsyncExitStack) -> Reading:
        known_hash, has_worked = feed.poll.validators.body_hash, bool(feed.poll.last_success_at)
        if same := readings.unchanged(response, known_hash, has_worked=has_worked):
            return same
        async with AsyncExitStack() as parsing:
            self._bodies_waiting += 1
            try:
                await parsing.enter_async_context(self._documents)
            finally:
                self._bodies_waiting -= 1
            document = await parse(
                self._settings, response.body, response.url, response.content_type
            )
            memory.push_async_exit(parsing.pop_all())
        return readings.of_document(response, document)

    async def _discover(
        self, feed: Feed, source: str, visit: Visit, first_answer: Response | FetchError
    ) -> Reading | Found:
        """The first poll of an imported address that turns out to be a site's."""
        try:
            best = (await self._discovery.search(source, visit).run(None, first_answer))[0]
        except NoFeedFound as error:
            is_last_try = error.is_final or feed.poll.health.failures >= _SEARCHES
            if error.has_searched and is_last_try and error.cause is not Cause.BUSY:
                await feeds.end_discovery(self._db, feed.id)
            raise
        if best.response and best.document:
            return replace(readings.of_document(best.response, best.document), found_at=best.url)
        return best
