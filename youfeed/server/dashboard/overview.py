"""Whether all is well, what needs attention, and what operators have done."""

import asyncio

from aiohttp import web

from youfeed import admin, feeds, users
from youfeed.admin import reports
from youfeed.errors import HOLDS, Cause
from youfeed.server.dashboard import charts
from youfeed.server.dashboard.view import Routes, View
from youfeed.server.services import METRICS
from youfeed.urls import Url, parse_host

_HEADLINES = 6
_HOSTS_A_CAUSE = 2

routes = Routes()


@routes.get("/")
async def overview(view: View) -> web.Response:
    db, span = view.db, "day" if view.value("span") == "day" else "hour"
    await view.app[METRICS].save()
    report, trouble = await asyncio.gather(
        reports.status(db, view.settings), admin.newest_trouble(db, _HOSTS_A_CAUSE)
    )
    latest, _ = await users.timeline(db, users.Query(), _HEADLINES)
    samples = [group.feed_id for groups in trouble.values() for group in groups]
    return view.page(
        "overview.html",
        report=report,
        in_trouble=sum(n for cause, n in report["reasons"].items() if cause != Cause.OPTED_OUT),
        trouble=trouble,
        holds=HOLDS,
        span=span,
        charts=await charts.activity(db, span),
        entries=latest,
        feeds=await feeds_by_id(view, [*samples, *(entry.feed_id for entry in latest)]),
    )


@routes.get("/attention")
async def attention(view: View) -> web.Response:
    groups = await admin.browse_trouble(view.db, view.window)
    samples = await feeds_by_id(view, [group.feed_id for group in groups.rows])
    return view.page("attention.html", groups=groups, feeds=samples, holds=HOLDS)


@routes.get("/record")
async def record(view: View) -> web.Response:
    host, feed_id = view.value("host") and parse_host(view.value("host")), None
    if view.value("feed"):
        feed = await feeds.resolve(view.db, view.value("feed"))
        host, feed_id = Url.parse(feed.url).host, feed.id
    listed = await admin.browse_record(view.db, view.window, host, feed_id)
    return view.page("record.html", record=listed, about=f"feed {feed_id}" if feed_id else host)


async def feeds_by_id(view: View, ids: list[int]) -> dict[int, feeds.Summary]:
    return {feed.id: feed for feed in await users.followed(view.db, None, feeds.Filter(ids=ids))}
