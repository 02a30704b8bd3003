"""The change stream, by the page and as server-sent events."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed import changes, stories
from youfeed.admin.types import Scope
from youfeed.changes import Cursor
from youfeed.db.database import Database
from youfeed.display import to_json
from youfeed.errors import DatabaseUnavailable
from youfeed.feeds import stream
from youfeed.feeds.stream import Page
from youfeed.server import access
from youfeed.server.problems import Refusal
from youfeed.server.routing import Operations, json_response
from youfeed.server.services import DB
from youfeed.server.v1 import cursors, models

MOST_STREAMS = 200
_HEARTBEAT = 5
_LOOK_EVERY = 0.2
# A stream holds one such page at a time, however far behind its client is.
_EVENT_SIZE = 100
_STALLED_AFTER = 60

operations = Operations()


class StreamQuery(BaseModel):
    cursor: models.Cursor = Field(
        "", description="The last `next_cursor`, `now` for the present, or none for the oldest."
    )


class ChangesQuery(StreamQuery):
    limit: int = Field(200, ge=1, le=models.MAX_PAGE)


class ChangedFeed(models.Feed):
    merged_into: int | None = Field(description="The feed that this id names from now on.")


class Changes(BaseModel):
    entries: list[models.Entry] = Field(description="New and edited entries, as they are now.")
    deleted: list[int]
    feeds: list[ChangedFeed]
    next_cursor: str


class Watcher:
    """Watches the end of the stream on behalf of all this process's listeners."""

    def __init__(self, db: Database) -> None:
        self.is_closing = False
        self._listeners = 0
        self._db = db
        self._end = Cursor()
        self._moved = asyncio.Condition()
        self._is_wanted = asyncio.Event()

    @contextmanager
    def listener(self) -> Iterator[None]:
        if self._listeners >= MOST_STREAMS:
            raise Refusal(429, "too_many_streams", f"{MOST_STREAMS} streams are open already.", 30)
        self._listeners += 1
        self._is_wanted.set()
        try:
            yield
        finally:
            self._listeners -= 1
            if not self._listeners:
                self._is_wanted.clear()

    async def watch(self) -> None:
        while await self._is_wanted.wait():
            with suppress(DatabaseUnavailable):
                if (end := await changes.present(self._db)) != self._end:
                    self._end = end
                    await self._notify()
            await asyncio.sleep(_LOOK_EVERY)

    async def wait_beyond(self, cursor: Cursor, timeout: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout), self._moved:
                return await self._moved.wait_for(lambda: self._end > cursor or self.is_closing)
        return False

    async def close(self) -> None:
        self.is_closing = True
        await self._notify()

    async def _notify(self) -> None:
        async with self._moved:
            self._moved.notify_all()


WATCHER = web.AppKey("watcher", Watcher)


@operations.add("GET", "/v1/changes", {200: Changes}, parameters=ChangesQuery, scope=Scope.CHANGES)
async def read_changes(request: web.Request, asked: ChangesQuery) -> web.Response:
    """Read what has changed since a cursor.

    There is always a next cursor, and following it misses nothing. An empty page is the end.
    """
    db = request.app[DB]
    page = await stream.read(db, await _start(db, asked.cursor), asked.limit)
    return json_response(page.document())


@operations.add(
    "GET",
    "/v1/changes/stream",
    {200: "text/event-stream"},
    parameters=StreamQuery,
    scope=Scope.CHANGES,
)
async def stream_changes(request: web.Request, asked: StreamQuery) -> web.StreamResponse:
    """Receive changes as server-sent events.

    An event's data is a page of /v1/changes, and its id that page's next cursor. Last-Event-ID
    resumes the stream.
    """
    db, watcher = request.app[DB], request.app[WATCHER]
    with watcher.listener():
        start = await _start(db, request.headers.get("Last-Event-ID") or asked.cursor)
        first = await stream.read(db, start, _EVENT_SIZE)
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        try:
            await response.prepare(request)
            # The id lets a client that began at "now" reconnect without a gap.
            await _send(response, f": connected\nid: {stream.as_text(start)}\n\n")
            with access.until_revoked(request):
                await _relay(db, watcher, response, first)
        except (ConnectionError, TimeoutError):
            if request.transport:
                request.transport.abort()
        return response


async def _relay(db: Database, watcher: Watcher, response: web.StreamResponse, page: Page) -> None:
    while not watcher.is_closing:
        cursor = page.cursor
        if page:
            body = page.document()
            await _send(response, f"id: {body['next_cursor']}\ndata: {to_json(body)}\n\n")
        elif not await watcher.wait_beyond(cursor, _HEARTBEAT):
            await _send(response, ": heartbeat\n\n")
            continue
        try:
            page = await stream.read(db, cursor, _EVENT_SIZE)
        except DatabaseUnavailable:
            page = Page(cursor, [], [], [])
            await _send(response, ": heartbeat\n\n")
            await asyncio.sleep(1)


async def _send(response: web.StreamResponse, text: str) -> None:
    async with asyncio.timeout(_STALLED_AFTER):
        await response.write(text.encode())


async def _start(db: Database, cursor: str) -> Cursor:
    if cursor == "now":
        return await stories.grouped_present(db)
    return cursors.to_change(cursor) if cursor else Cursor()
