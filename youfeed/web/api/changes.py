"""The change stream, by the page and as server-sent events."""

import asyncio

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed.admin.keys import Scope
from youfeed.db.database import Database
from youfeed.display import to_json
from youfeed.entries.changes import Cursor
from youfeed.errors import DatabaseUnavailable
from youfeed.feeds import stream
from youfeed.feeds.stream import Page
from youfeed.stories import progress
from youfeed.web import cursors
from youfeed.web.api import access, models
from youfeed.web.context import Call
from youfeed.web.overload import Traffic
from youfeed.web.routing import Routes, json_response
from youfeed.web.watcher import Watcher

_HEARTBEAT = 5
# A stream holds one such page at a time, however far behind its client is.
_EVENT_SIZE = 100
_STALLED_AFTER = 60

routes = Routes()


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


@routes.add("GET", "/v1/changes", {200: Changes}, parameters=ChangesQuery, scope=Scope.CHANGES)
async def read_changes(call: Call, asked: ChangesQuery) -> web.Response:
    """Read what has changed since a cursor.

    There is always a next cursor, and following it misses nothing. An empty page is the end.
    """
    db = call.db
    page = await stream.read(db, await _start(db, asked.cursor), asked.limit)
    return json_response(page.document())


@routes.add(
    "GET",
    "/v1/changes/stream",
    {200: "text/event-stream"},
    parameters=StreamQuery,
    # A stream has a limit of its own.
    traffic=Traffic.UNQUEUED,
    scope=Scope.CHANGES,
)
async def stream_changes(call: Call, asked: StreamQuery) -> web.StreamResponse:
    """Receive changes as server-sent events.

    An event's data is a page of /v1/changes, and its id that page's next cursor. Last-Event-ID
    resumes the stream.
    """
    db, watcher = call.db, call.server.watcher
    with watcher.listener():
        start = await _start(db, call.request.headers.get("Last-Event-ID") or asked.cursor)
        first = await stream.read(db, start, _EVENT_SIZE)
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        try:
            await response.prepare(call.request)
            # The id lets a client that began at "now" reconnect without a gap.
            await _send(response, f": connected\nid: {stream.as_text(start)}\n\n")
            with access.until_revoked(call):
                await _relay(db, watcher, response, first)
        except (ConnectionError, TimeoutError):
            if call.request.transport:
                call.request.transport.abort()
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
        return await progress.grouped_present(db)
    return cursors.to_change(cursor) if cursor else Cursor()
