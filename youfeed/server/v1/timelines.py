"""A user's entries."""

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed import feeds, users
from youfeed.admin.types import Scope
from youfeed.server.routing import Operations, json_response
from youfeed.server.services import DB
from youfeed.server.v1 import cursors
from youfeed.server.v1.models import MAX_PAGE, USER, Cursor, Entry, Id, OfUser

operations = Operations()


class TimelineQuery(OfUser):
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    cursor: Cursor = Field("", description="The last `next_cursor`.")
    feed: Id | None = Field(None, description="Only this feed's entries.")
    q: str = Field("", max_length=500, description="Words that the title or excerpt must hold.")


class Timeline(BaseModel):
    entries: list[Entry]
    next_cursor: str | None


@operations.add(
    "GET",
    f"{USER}/entries",
    {200: Timeline},
    parameters=TimelineQuery,
    scope=Scope.READER,
    lenient=True,
)
async def timeline(request: web.Request, asked: TimelineQuery) -> web.Response:
    """Page through a user's entries, newest first.

    An article that two followed feeds carry is shown once.
    """
    db = request.app[DB]
    before = cursors.to_position(asked.cursor) if asked.cursor else None
    feed_id = asked.feed
    if feed_id is not None and (feed := await feeds.by_id(db, feed_id)):
        feed_id = feed.id
    query = users.Query(asked.user, feed_id, asked.q, fold=feed_id is None)
    page, position = await users.timeline(db, query, asked.limit, before)
    return json_response(
        {"entries": page, "next_cursor": position and cursors.of_position(position)}
    )
