"""A user's entries."""

from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed import feeds, users
from youfeed.admin.types import Scope
from youfeed.db.database import Database
from youfeed.entries.rules import search
from youfeed.errors import NotFound
from youfeed.server import cursors
from youfeed.server.context import Call
from youfeed.server.routing import Routes, json_response
from youfeed.server.v1.models import MAX_PAGE, USER, Cursor, Entry, Id, OfUser

routes = Routes()

Folder = Annotated[str, Field(min_length=1, examples=["Italia / Nord"])]


class TimelineQuery(OfUser):
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    cursor: Cursor = Field("", description="The last `next_cursor`.")
    feed: Id | None = Field(None, description="Only this feed's entries.")
    folder: Folder | None = Field(None, description="Only this folder's, and those nested in it.")
    q: str = Field(
        "",
        max_length=search.MAX_LENGTH,
        description='Words of the title or excerpt. It may have "phrases", -word and OR.',
    )
    unread: bool = Field(False, description="Only unread entries.")
    saved: bool = Field(False, description="Only saved entries.")
    since: Cursor = Field("", description="Only what was stored after the page with this `as_of`.")


class OfEntry(OfUser):
    entry_id: Id


class MarkedEntry(Entry):
    read: bool
    saved: bool


class Timeline(BaseModel):
    entries: list[MarkedEntry]
    next_cursor: str | None
    as_of: str = Field(description="This moment, for `since` and for marking all read.")


@routes.add(
    "GET",
    f"{USER}/entries",
    {200: Timeline},
    parameters=TimelineQuery,
    scope=Scope.READER,
)
async def timeline(call: Call, asked: TimelineQuery) -> web.Response:
    """Page through a user's entries, newest first.

    An article that two followed feeds carry is shown once, and muted ones are left out.
    """
    db = call.db
    start = cursors.to_position(asked.cursor) if asked.cursor else None
    query = users.Query(
        asked.user,
        await present_feed_id(db, asked.feed),
        asked.q,
        fold=True,
        folder=asked.folder,
        read=False if asked.unread else None,
        saved=asked.saved,
        since=cursors.to_as_of(asked.since) if asked.since else None,
    )
    page = await users.page(db, query, asked.limit, start)
    return json_response(
        {
            "entries": [entry.as_dict() for entry in page.entries],
            "next_cursor": page.next and cursors.of_position(page.next),
            "as_of": cursors.of_as_of(page.as_of),
        }
    )


@routes.add(
    "GET",
    f"{USER}/entries/{{entry_id}}",
    {200: MarkedEntry},
    parameters=OfEntry,
    scope=Scope.READER,
)
async def get_entry(call: Call, of: OfEntry) -> web.Response:
    """Give an entry of a feed that the user follows, or one that they saved."""
    found = await users.entries_by_id(call.db, of.user, [of.entry_id])
    if not found:
        raise NotFound("The user has no such entry.")
    return json_response(found[0].as_dict())


async def present_feed_id(db: Database, feed_id: int | None) -> int | None:
    """An id from before a merge still names the feed."""
    feed = None if feed_id is None else await feeds.by_id(db, feed_id)
    return feed.id if feed else feed_id
