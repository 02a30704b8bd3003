"""Sheds the reads that would crowd out polls, which share their core and their connections."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import Enum, auto

from aiohttp import web
from aiohttp.typedefs import Handler

from youfeed.metrics import Metrics
from youfeed.server.problems import Refusal

# A stream has a limit of its own, and an overload must still be seen.
_EXEMPT = ("/v1/changes/stream", "/metrics")
_LARGE_PAGE = 200
_LONGEST_REST = 0.25


class Traffic(Enum):
    """What a request is, where its method does not tell. Its guard says so."""

    # An RSS app's read: large and in the background, and it fails the whole sync if turned away.
    SYNC = auto()
    WRITE = auto()


TRAFFIC = web.RequestKey("traffic", Traffic)


class _Queue:
    def __init__(self, places: int, patience: float) -> None:
        self._places = asyncio.Semaphore(places)
        self._patience = patience
        self._waiting = 0

    @asynccontextmanager
    async def place(self) -> AsyncIterator[bool]:
        """Yields whether a place came free in time."""
        self._waiting += 1
        try:
            async with asyncio.timeout(self._patience):
                await self._places.acquire()
            has_place = True
        except TimeoutError:
            has_place = False
        finally:
            self._waiting -= 1
        started = time.thread_time()
        try:
            yield has_place
        finally:
            if has_place and self._waiting:
                # The place rests for as long as the event loop has just worked, so that a crowd
                # of clients leaves the polls their share of it.
                rest = min(time.thread_time() - started, _LONGEST_REST)
                asyncio.get_running_loop().call_later(rest, self._places.release)
            elif has_place:
                self._places.release()


class LoadShedder:
    """Searches, large pages and apps queue apart, so as not to hold up a reader's next page."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._ordinary = _Queue(places=6, patience=3)
        self._costly = _Queue(places=2, patience=0.8)
        self._syncs = _Queue(places=2, patience=20)

    async def handle(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        if not (queue := self._queue_for(request)):
            return await handler(request)
        async with queue.place() as has_place:
            if has_place:
                return await handler(request)
        self._metrics.count("shed_requests")
        raise Refusal(503, "overloaded", "Too many requests are waiting: try again shortly.", 1)

    def _queue_for(self, request: web.Request) -> _Queue | None:
        if traffic := request.get(TRAFFIC):
            return self._syncs if traffic is Traffic.SYNC else None
        if request.method not in ("GET", "HEAD") or request.path in _EXEMPT:
            return None
        return self._costly if _is_costly(request) else self._ordinary


def _is_costly(request: web.Request) -> bool:
    size = request.query.get("limit", "")[:9]
    return bool(request.query.get("q")) or (size.isdecimal() and int(size) > _LARGE_PAGE)
