"""What a user has read, saved and muted, and how much is left to read."""

from typing import Annotated, Self

from aiohttp import web
from pydantic import BaseModel, Field, model_validator

from youfeed import users
from youfeed.admin.types import Scope
from youfeed.entries.rules import search
from youfeed.server import cursors
from youfeed.server.context import Call
from youfeed.server.routing import Body, Routes, json_response
from youfeed.server.v1.models import USER, Cursor, Id, OfUser
from youfeed.server.v1.timelines import Folder, present_feed_id
from youfeed.users.types import MAX_MARKED_AT_ONCE, MAX_MUTES

# Enough for the most that is allowed, written with JSON's escapes.
_MAX_BODY = 512 * 1024

routes = Routes()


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
        await users.mark_all_read(db, of.user, as_of, feed_id=feed_id, folder=body.folder)
    elif body.story is not None:
        await users.mark_story(db, of.user, body.story, read=body.read, saved=body.saved)
    else:
        await users.mark(db, of.user, body.entries or [], read=body.read, saved=body.saved)
    return web.Response(status=204)


@routes.add("GET", f"{USER}/counts", {200: Counts}, parameters=OfUser, scope=Scope.READER)
async def count_unread(call: Call, of: OfUser) -> web.Response:
    """Count a user's unread entries, in all and for each feed and folder."""
    return json_response(await users.counts(call.db, of.user))


@routes.add("GET", f"{USER}/mutes", {200: Mutes}, parameters=OfUser, scope=Scope.READER)
async def list_mutes(call: Call, of: OfUser) -> web.Response:
    """List a user's mutes."""
    return json_response({"queries": await users.mutes(call.db, of.user)})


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
    return json_response({"queries": await users.set_mutes(call.db, of.user, body.queries)})
