"""Auditing a feed or a page."""

from contextlib import suppress

from aiohttp import web

from youfeed import feeds
from youfeed.errors import FetchError
from youfeed.server.dashboard.feeds import source_of
from youfeed.server.dashboard.view import Routes, View
from youfeed.server.services import AUDITOR
from youfeed.server.tasks import TASKS
from youfeed.urls import Url, readings

routes = Routes()


@routes.get("/check")
async def check_page(view: View) -> web.Response:
    return view.page("check.html", result=None)


@routes.post("/check", form_on=check_page)
async def check(view: View) -> web.Response:
    auditor, source = view.app[AUDITOR], await source_of(view)
    with view.app[TASKS].place_for(source):
        if view.value("refresh"):
            with suppress(FetchError):  # The check meets it too, and makes a finding of it.
                await auditor.robots([source], refresh=True)
        ignore_robots = bool(view.value("ignore_robots"))
        result = await auditor.check(source, ignore_robots=ignore_robots, fresh=True)
    url = Url.parse(result["url"])
    known = await feeds.by_url(view.db, readings(source)[0])
    return view.page(
        "check.html",
        result=result,
        host=url.host,
        holds=await feeds.held_hosts(view.db, url.host),
        feed_id=known and known.id,
    )
