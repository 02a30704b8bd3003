"""Auditing a feed or a page."""

from contextlib import suppress

from aiohttp import web

from youfeed import feeds
from youfeed.errors import FetchError
from youfeed.server.context import Call
from youfeed.server.dashboard import render
from youfeed.server.dashboard.feeds import source_of
from youfeed.server.routing import Routes
from youfeed.urls import Url, readings

routes = Routes()


@routes.add("GET", "/check")
async def check_page(call: Call) -> web.Response:
    return render.page(call, "check.html", result=None)


@routes.add("POST", "/check", form_on=check_page)
async def check(call: Call) -> web.Response:
    auditor, source = call.app.auditor, await source_of(call)
    with call.server.tasks.place_for(source):
        if call.text("refresh"):
            with suppress(FetchError):  # The check meets it too, and makes a finding of it.
                await auditor.robots([source], refresh=True)
        ignore_robots = bool(call.text("ignore_robots"))
        result = await auditor.check(source, ignore_robots=ignore_robots, fresh=True)
    url = Url.parse(result["url"])
    known = await feeds.by_url(call.db, readings(source)[0])
    return render.page(
        call,
        "check.html",
        result=result,
        host=url.host,
        holds=await feeds.held_hosts(call.db, url.host),
        feed_id=known and known.id,
    )
