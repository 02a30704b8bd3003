"""The feeds that any user may see, and their entries."""

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed.admin.keys import Scope
from youfeed.feeds import catalogue
from youfeed.reading import timelines, types
from youfeed.web import cursors
from youfeed.web.api.models import MAX_PAGE, Cursor, Entry, Feed, Id
from youfeed.web.context import Call
from youfeed.web.routing import Routes, json_response

routes = Routes()


class Paged(BaseModel):
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    cursor: Cursor = Field("", description="The last `next_cursor`.")


class CatalogueQuery(Paged):
    q: str = Field(
        "", max_length=100, description="Parts of the title or host, in any case or accents."
    )


class OfFeed(BaseModel):
    feed_id: Id


class FeedEntriesQuery(OfFeed, Paged):
    pass


class Catalogue(BaseModel):
    feeds: list[Feed]
    next_cursor: str | None


class FeedEntries(BaseModel):
    entries: list[Entry]
    next_cursor: str | None


@routes.add("GET", "/v1/feeds", {200: Catalogue}, parameters=CatalogueQuery, scope=Scope.READER)
async def search_catalogue(call: Call, asked: CatalogueQuery) -> web.Response:
    """Search the listed feeds, most followed first."""
    after = cursors.to_rank(asked.cursor) if asked.cursor else None
    page, rank = await catalogue.search_catalogue(call.db, asked.q, asked.limit, after)
    return json_response({"feeds": page, "next_cursor": rank and cursors.of_rank(rank)})


@routes.add("GET", "/v1/feeds/{feed_id}", {200: Feed}, parameters=OfFeed, scope=Scope.READER)
async def get_feed(call: Call, of: OfFeed) -> web.Response:
    """Describe a listed feed.

    Any other id is 404, whether or not there is such a feed.
    """
    return json_response(await catalogue.listed_feed(call.db, of.feed_id))


@routes.add(
    "GET",
    "/v1/feeds/{feed_id}/entries",
    {200: FeedEntries},
    parameters=FeedEntriesQuery,
    scope=Scope.READER,
)
async def list_feed_entries(call: Call, asked: FeedEntriesQuery) -> web.Response:
    """Page through a listed feed's entries, newest first."""
    db = call.db
    feed = await catalogue.listed_feed(db, asked.feed_id)
    before = cursors.to_position(asked.cursor) if asked.cursor else None
    query = types.Query(feed_id=feed.id, listed=True)
    page, position = await timelines.timeline(db, query, asked.limit, before)
    return json_response(
        {"entries": page, "next_cursor": position and cursors.of_position(position)}
    )
