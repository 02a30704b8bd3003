"""The list of feeds, and one feed's page."""

from dataclasses import replace

from aiohttp import web

from youfeed import admin, feeds, users
from youfeed.admin import reports
from youfeed.db.paging import Paged, Window
from youfeed.errors import Cause, UsageError
from youfeed.feeds import Filter, Order, State, Summary
from youfeed.server.context import Call
from youfeed.server.dashboard import render
from youfeed.server.dashboard.render import ROWS
from youfeed.server.routing import Routes
from youfeed.units import parse_duration
from youfeed.urls import Url, parse_host

# The part of a long list that a page shows beside a link to all of it.
GLIMPSE = Window(limit=8)
_TROUBLED = "troubled"

routes = Routes()


@routes.add("GET", "/feeds")
async def feed_list(call: Call) -> web.Response:
    order = next((order for order in Order if order == call.text("order")), Order.OLDEST)
    which = chosen(call)
    return render.page(
        call,
        "feeds.html",
        feeds=await browse(
            call, which, order, ROWS, render.window(call).offset, call.number("after")
        ),
        can_resume=which.is_for_trouble,
        states=[_TROUBLED, *State],
        causes=sorted(Cause),
    )


@routes.add("GET", "/feeds/{feed}")
async def feed_page(call: Call) -> web.Response:
    db = call.db
    report = await reports.show(db, call.exact("feed"))
    feed_id, host = report["id"], Url.parse(report["url"]).host
    latest, _ = await users.timeline(db, users.Query(feed_id=feed_id), GLIMPSE.limit or ROWS)
    return render.page(
        call,
        "feed.html",
        feed=report,
        host=host,
        holds=await feeds.held_hosts(db, host),
        entries=latest,
        stored=await admin.count_entries(db, feed_id),
        followers=await admin.browse_users(db, GLIMPSE, feed_id),
        record=await admin.browse_record(db, GLIMPSE, host, feed_id),
    )


async def source_of(call: Call) -> str:
    """A known feed goes by its id, so that its page need not hold its token or password."""
    name = call.text("feed")
    return (await feeds.resolve(call.db, name)).url if name else call.text("url")


def chosen(call: Call) -> Filter:
    """The feeds that a list shows, and that its one action then takes."""
    state, host = call.text("state"), call.text("host")
    try:
        stale = parse_duration(call.text("stale")) if call.text("stale") else None
    except ValueError as error:
        raise UsageError(f"The time without a successful poll is not valid: {error}.") from None
    return Filter(
        state=state if state in list(State) else None,
        troubled=state == _TROUBLED,
        cause=call.text("cause") or None,
        host=parse_host(host) if host else None,
        exact_host=call.text("on") or None,
        follower=call.name("user") or None,
        listed={"yes": True, "no": False}.get(call.text("listed")),
        suggested=call.text("listed") == "suggested",
        stale=stale,
        search=call.text("q") or None,
    )


async def browse(
    call: Call, which: Filter, order: Order, limit: int, offset: int = 0, after: int = 0
) -> Paged[Summary]:
    found = await feeds.browse(call.db, which, order, limit, offset, after)
    return replace(found, rows=await users.named(call.db, None, found.rows))
