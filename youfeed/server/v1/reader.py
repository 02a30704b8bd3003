"""The reader's routes: subscriptions, timelines, discovery and checks."""

import asyncio

from aiohttp import web

from youfeed import feeds, users
from youfeed.display import as_dict
from youfeed.errors import FormatError, TooMany
from youfeed.formats.lists import opml
from youfeed.server.routing import Operations, json_response, read_body
from youfeed.server.services import AUDITOR, DB, DISCOVERY, FOLLOWING, SETTINGS
from youfeed.server.tasks import TASKS, Answer
from youfeed.server.v1 import cursors, models
from youfeed.users import lists

MAX_SUBSCRIPTIONS = 5000
MAX_LIST_BODY = 5 * 2**20
_USER = "/v1/users/{user}"
_OPML = "text/x-opml"

operations = Operations()


@operations.add(
    "POST",
    f"{_USER}/subscriptions",
    {201: models.FollowedFeed, 200: models.FollowedFeed, 202: models.Pending},
    parameters=models.OfUser,
    body=models.Address,
)
async def subscribe(request: web.Request, of: models.OfUser, body: models.Address) -> web.Response:
    """Follow a site or a feed.

    201 for a new subscription, 200 for one that exists, and 422 if no feed can be had. After 10
    seconds, 202 with a Location to ask for the result.
    """

    async def work() -> Answer:
        followed = await request.app[FOLLOWING].follow(of.user, body.url, most=MAX_SUBSCRIPTIONS)
        feed = as_dict(followed.feed)
        return 201 if followed.is_new else 200, feed | {"others": followed.others}

    return await request.app[TASKS].answer(body.url, work)


@operations.add("GET", f"{_USER}/subscriptions", {200: models.Feeds}, parameters=models.OfUser)
async def list_subscriptions(request: web.Request, of: models.OfUser) -> web.Response:
    """List the feeds that a user follows."""
    followed = await users.followed(request.app[DB], of.user, feeds.Filter())
    return json_response({"feeds": followed})


@operations.add(
    "DELETE", f"{_USER}/subscriptions/{{feed_id}}", {204: None}, parameters=models.OfSubscription
)
async def unsubscribe(request: web.Request, of: models.OfSubscription) -> web.Response:
    """Unfollow a feed, if the user follows it."""
    db = request.app[DB]
    if feed := await feeds.by_id(db, of.feed_id):
        await users.unfollow(db, of.user, feed.id)
    return web.Response(status=204)


@operations.add("DELETE", _USER, {204: None}, parameters=models.OfUser)
async def forget_user(request: web.Request, of: models.OfUser) -> web.Response:
    """Unfollow all of a user's feeds, which is all that is stored of the user."""
    await users.unfollow(request.app[DB], of.user, None)
    return web.Response(status=204)


@operations.add("GET", f"{_USER}/entries", {200: models.Timeline}, parameters=models.TimelineQuery)
async def timeline(request: web.Request, asked: models.TimelineQuery) -> web.Response:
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


@operations.add("GET", f"{_USER}/opml", {200: _OPML}, parameters=models.OfUser)
async def export_opml(request: web.Request, of: models.OfUser) -> web.Response:
    """Export a user's subscriptions as OPML."""
    followed = await users.export(request.app[DB], of.user)
    return web.Response(body=opml.write(followed), content_type=_OPML, charset="utf-8")


@operations.add(
    "POST", f"{_USER}/opml", {200: models.Imported}, parameters=models.OfUser, body=_OPML
)
async def import_opml(request: web.Request, of: models.OfUser) -> web.Response:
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


@operations.add(
    "POST", "/v1/discover", {200: models.Candidates, 202: models.Pending}, body=models.Address
)
async def discover(request: web.Request, body: models.Address) -> web.Response:
    """List a site's feeds, best first, and follow nothing."""

    async def work() -> Answer:
        return 200, {"feeds": await request.app[DISCOVERY].discover(body.url)}

    return await request.app[TASKS].answer(body.url, work)


@operations.add(
    "POST", "/v1/check", {200: models.Check, 202: models.Pending}, body=models.CheckRequest
)
async def check_url(request: web.Request, body: models.CheckRequest) -> web.Response:
    """Audit a feed or a page once."""

    async def work() -> Answer:
        return 200, await request.app[AUDITOR].check(body.url, ignore_robots=body.ignore_robots)

    return await request.app[TASKS].answer(body.url, work)


@operations.add(
    "GET",
    "/v1/jobs/{job_id}",
    {200: "application/json", 202: models.Pending},
    parameters=models.OfJob,
)
async def job_result(request: web.Request, of: models.OfJob) -> web.Response:
    """Ask for the result of a request that was answered with 202.

    202 while it is under way; then 200 with that request's answer, or its problem.
    """
    return await request.app[TASKS].result(of.job_id)
