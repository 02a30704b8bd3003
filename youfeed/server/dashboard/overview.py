"""Whether all is well, what needs attention, and what operators have done."""

import asyncio

from aiohttp import web

from youfeed import admin, feeds, users
from youfeed.admin import reports
from youfeed.errors import HOLDS, Cause
from youfeed.server.context import Call
from youfeed.server.dashboard import charts, render
from youfeed.server.routing import Routes
from youfeed.urls import Url, parse_host

_HEADLINES = 6
_HOSTS_A_CAUSE = 2

routes = Routes()


@routes.add("GET", "/")
async def overview(call: Call) -> web.Response:
    db, span = call.db, "day" if call.text("span") == "day" else "hour"
    await call.app.metrics.save()
    report, trouble = await asyncio.gather(
        reports.status(db, call.settings), admin.newest_trouble(db, _HOSTS_A_CAUSE)
    )
    latest, _ = await users.timeline(db, users.Query(), _HEADLINES)
    samples = [group.feed_id for groups in trouble.values() for group in groups]
    return render.page(
        call,
        "overview.html",
        report=report,
        in_trouble=sum(n for cause, n in report["reasons"].items() if cause != Cause.OPTED_OUT),
        trouble=trouble,
        holds=HOLDS,
        span=span,
        charts=await charts.activity(db, span),
        entries=latest,
        feeds=await feeds_by_id(call, [*samples, *(entry.feed_id for entry in latest)]),
    )


@routes.add("GET", "/attention")
async def attention(call: Call) -> web.Response:
    groups = await admin.browse_trouble(call.db, render.window(call))
    samples = await feeds_by_id(call, [group.feed_id for group in groups.rows])
    return render.page(call, "attention.html", groups=groups, feeds=samples, holds=HOLDS)


@routes.add("GET", "/record")
async def record(call: Call) -> web.Response:
    host, feed_id = call.text("host") and parse_host(call.text("host")), None
    if call.text("feed"):
        feed = await feeds.resolve(call.db, call.text("feed"))
        host, feed_id = Url.parse(feed.url).host, feed.id
    listed = await admin.browse_record(call.db, render.window(call), host, feed_id)
    return render.page(
        call, "record.html", record=listed, about=f"feed {feed_id}" if feed_id else host
    )


async def feeds_by_id(call: Call, ids: list[int]) -> dict[int, feeds.Summary]:
    return {feed.id: feed for feed in await users.followed(call.db, None, feeds.Filter(ids=ids))}
