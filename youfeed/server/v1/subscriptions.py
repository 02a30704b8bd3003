"""The feeds that a user follows, one by one and as OPML."""

import asyncio

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed import feeds, users
from youfeed.admin.types import Scope
from youfeed.display import as_dict
from youfeed.errors import FormatError, TooMany
from youfeed.formats.lists import opml
from youfeed.server.routing import Operations, json_response, read_body
from youfeed.server.services import DB, FOLLOWING, SETTINGS
from youfeed.server.tasks import TASKS, Answer
from youfeed.server.v1.models import USER, Address, Candidate, Feed, Id, OfUser, Pending
from youfeed.users import lists

MAX_SUBSCRIPTIONS = 5000
MAX_LIST_BODY = 5 * 2**20
_OPML = "text/x-opml"

operations = Operations()


class OfSubscription(OfUser):
    feed_id: Id


class FollowedFeed(Feed):
    others: list[Candidate] = Field(description="The site's other feeds.")


class Feeds(BaseModel):
    feeds: list[Feed]


class SkippedLine(BaseModel):
    line: int
    text: str
    cause: str


class Imported(BaseModel):
    read: int
    new_feeds: int
    followed: int
    skipped: list[SkippedLine]


@operations.add(
    "POST",
    f"{USER}/subscriptions",
    {201: FollowedFeed, 200: FollowedFeed, 202: Pending},
    parameters=OfUser,
    body=Address,
    scope=Scope.READER,
    lenient=True,
)
async def subscribe(request: web.Request, of: OfUser, body: Address) -> web.Response:
    """Follow a site or a feed.

    201 for a new subscription, 200 for one that exists, and 422 if no feed can be had. After 10
    seconds, 202 with a Location to ask for the result.
    """

    async def work() -> Answer:
        followed = await request.app[FOLLOWING].follow(of.user, body.url, most=MAX_SUBSCRIPTIONS)
        feed = as_dict(followed.feed)
        return 201 if followed.is_new else 200, feed | {"others": followed.others}

    return await request.app[TASKS].answer(body.url, work)


@operations.add(
    "GET",
    f"{USER}/subscriptions",
    {200: Feeds},
    parameters=OfUser,
    scope=Scope.READER,
    lenient=True,
)
async def list_subscriptions(request: web.Request, of: OfUser) -> web.Response:
    """List the feeds that a user follows."""
    followed = await users.followed(request.app[DB], of.user, feeds.Filter())
    return json_response({"feeds": followed})


@operations.add(
    "DELETE",
    f"{USER}/subscriptions/{{feed_id}}",
    {204: None},
    parameters=OfSubscription,
    scope=Scope.READER,
    lenient=True,
)
async def unsubscribe(request: web.Request, of: OfSubscription) -> web.Response:
    """Unfollow a feed, if the user follows it."""
    db = request.app[DB]
    if feed := await feeds.by_id(db, of.feed_id):
        await users.unfollow(db, of.user, feed.id)
    return web.Response(status=204)


@operations.add(
    "GET", f"{USER}/opml", {200: _OPML}, parameters=OfUser, scope=Scope.READER, lenient=True
)
async def export_opml(request: web.Request, of: OfUser) -> web.Response:
    """Export a user's subscriptions as OPML."""
    followed = await users.export(request.app[DB], of.user)
    return web.Response(body=opml.write(followed), content_type=_OPML, charset="utf-8")


@operations.add(
    "POST",
    f"{USER}/opml",
    {200: Imported},
    parameters=OfUser,
    body=_OPML,
    scope=Scope.READER,
    lenient=True,
)
async def import_opml(request: web.Request, of: OfUser) -> web.Response:
    """Follow the feeds of an OPML file, a CSV file or a list of URLs, all or none."""
    db, settings = request.app[DB], request.app[SETTINGS]
    listed = await asyncio.to_thread(
        lists.read, await read_body(request, MAX_LIST_BODY), "The body"
    )
    if not listed.found:
        raise FormatError("The body lists no feed: send OPML, CSV or one URL a line.")
    if len(listed.found) > MAX_SUBSCRIPTIONS:
        raise TooMany(MAX_SUBSCRIPTIONS)
    return json_response(await lists.store(db, settings, of.user, listed, most=MAX_SUBSCRIPTIONS))
