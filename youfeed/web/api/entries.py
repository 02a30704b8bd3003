"""A user's entries: what they have read, saved and muted, and how much is left."""

from typing import Annotated, Self

from aiohttp import web
from pydantic import BaseModel, Field, model_validator

from youfeed.admin.keys import Scope
from youfeed.db.database import Database
from youfeed.entries import search
from youfeed.errors import NotFound
from youfeed.feeds import records
from youfeed.reading import marks, selections, timelines, types
from youfeed.reading.counts import unread_counts
from youfeed.reading.types import MAX_MARKED_AT_ONCE, MAX_MUTES
from youfeed.web import cursors
from youfeed.web.api.models import MAX_PAGE, USER, Cursor, Entry, Id, OfUser
from youfeed.web.context import Call
from youfeed.web.routing import Body, Routes, json_response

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
    query = types.Query(
        asked.user,
        await present_feed_id(db, asked.feed),
        asked.q,
        fold=True,
        folder=asked.folder,
        read=False if asked.unread else None,
        saved=asked.saved,
        since=cursors.to_as_of(asked.since) if asked.since else None,
    )
    page = await timelines.page(db, query, asked.limit, start)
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
    found = await timelines.entries_by_id(call.db, of.user, [of.entry_id])
    if not found:
        raise NotFound("The user has no such entry.")
    return json_response(found[0].as_dict())


async def present_feed_id(db: Database, feed_id: int | None) -> int | None:
    """An id from before a merge still names the feed."""
    feed = None if feed_id is None else await records.by_id(db, feed_id)
    return feed.id if feed else feed_id


# Enough for the most that is allowed, written with JSON's escapes.
_MAX_BODY = 512 * 1024


class Marks(Body):
    """Names `entries`, a `story`, or with `as_of` all that was there then."""

    entries: Annotated[list[Id], Field(max_length=MAX_MARKED_AT_ONCE)] | None = None
    story: Id | None = None
    as_of: Cursor | None = Field(None, description="A page's. It goes with `read: true` alone.")
    feed: Id | None = Field(None, description="With `as_of`: only this feed.")
    folder: Folder | None = Field(None, description="With `as_of`: only this folder.")
    read: bool | None = None
    saved: bool | None = None

    @model_validator(mode="after")
    def _is_one_request(self) -> Self:
        if [self.entries, self.story, self.as_of].count(None) != 2:
            raise ValueError("give one of entries, story and as_of")
        if self.as_of is not None:
            if not self.read or self.saved is not None:
                raise ValueError("as_of goes with read: true, and without saved")
        elif self.feed is not None or self.folder is not None:
            raise ValueError("feed and folder go with as_of")
        elif self.read is None and self.saved is None:
            raise ValueError("give read, saved or both")
        return self


class Counts(BaseModel):
    unread: int
    feeds: dict[str, int] = Field(description="By id. A feed's count stops at 1,000.")
    folders: dict[str, int] = Field(description="By name, with the folders nested in each.")
    capped: bool = Field(description="A feed's count stopped, so the sums with it are too low.")


class Mutes(Body):
    queries: list[Annotated[str, Field(max_length=search.MAX_LENGTH)]] = Field(max_length=MAX_MUTES)


@routes.add(
    "POST",
    f"{USER}/marks",
    {204: None},
    parameters=OfUser,
    body=Marks,
    max_body=_MAX_BODY,
    scope=Scope.READER,
)
async def mark(call: Call, of: OfUser, body: Marks) -> web.Response:
    """Mark entries read or saved, or take that back.

    A mark holds in every feed that carries the article. An entry that is gone, or that the user
    cannot see, is passed over.
    """
    db = call.db
    if body.as_of is not None:
        as_of, feed_id = cursors.to_as_of(body.as_of), await present_feed_id(db, body.feed)
        await marks.mark_all_read(db, of.user, as_of, feed_id=feed_id, folder=body.folder)
    elif body.story is not None:
        await marks.mark_story(db, of.user, body.story, read=body.read, saved=body.saved)
    else:
        await marks.mark(db, of.user, body.entries or [], read=body.read, saved=body.saved)
    return web.Response(status=204)


@routes.add("GET", f"{USER}/counts", {200: Counts}, parameters=OfUser, scope=Scope.READER)
async def count_unread(call: Call, of: OfUser) -> web.Response:
    """Count a user's unread entries, in all and for each feed and folder."""
    return json_response(await unread_counts(call.db, of.user))


@routes.add("GET", f"{USER}/mutes", {200: Mutes}, parameters=OfUser, scope=Scope.READER)
async def list_mutes(call: Call, of: OfUser) -> web.Response:
    """List a user's mutes."""
    return json_response({"queries": await selections.mutes(call.db, of.user)})


@routes.add(
    "PUT",
    f"{USER}/mutes",
    {200: Mutes},
    parameters=OfUser,
    body=Mutes,
    max_body=_MAX_BODY,
    scope=Scope.READER,
)
async def set_mutes(call: Call, of: OfUser, body: Mutes) -> web.Response:
    """Replace a user's mutes.

    An entry that matches any of these queries is left out of the user's lists, counts, stories
    and alerts, unless it is saved.
    """
    return json_response({"queries": await selections.set_mutes(call.db, of.user, body.queries)})
