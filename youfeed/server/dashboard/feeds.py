"""The list of feeds, and one feed's page."""

from dataclasses import replace

from aiohttp import web

from youfeed import admin, feeds, users
from youfeed.admin import reports
from youfeed.db.paging import Paged, Window
from youfeed.errors import Cause, UsageError
from youfeed.feeds import Filter, Order, State, Summary
from youfeed.server.dashboard.view import ROWS, Routes, View
from youfeed.units import parse_duration
from youfeed.urls import Url, parse_host

# The part of a long list that a page shows beside a link to all of it.
GLIMPSE = Window(limit=8)
_TROUBLED = "troubled"

routes = Routes()


@routes.get("/feeds")
async def feed_list(view: View) -> web.Response:
    order = next((order for order in Order if order == view.value("order")), Order.OLDEST)
    which = chosen(view)
    return view.page(
        "feeds.html",
        feeds=await browse(view, which, order, ROWS, view.window.offset, view.number("after")),
        can_resume=which.is_for_trouble,
        states=[_TROUBLED, *State],
        causes=sorted(Cause),
    )


@routes.get("/feeds/{feed}")
async def feed_page(view: View) -> web.Response:
    db = view.db
    report = await reports.show(db, view.request.match_info["feed"])
    feed_id, host = report["id"], Url.parse(report["url"]).host
    latest, _ = await users.timeline(db, users.Query(feed_id=feed_id), GLIMPSE.limit or ROWS)
    return view.page(
        "feed.html",
        feed=report,
        host=host,
        holds=await feeds.held_hosts(db, host),
        entries=latest,
        stored=await admin.count_entries(db, feed_id),
        followers=await admin.browse_users(db, GLIMPSE, feed_id),
        record=await admin.browse_record(db, GLIMPSE, host, feed_id),
    )


async def source_of(view: View) -> str:
    """A known feed goes by its id, so that its page need not hold its token or password."""
    name = view.value("feed")
    return (await feeds.resolve(view.db, name)).url if name else view.value("url")


def chosen(view: View) -> Filter:
    """The feeds that a list shows, and that its one action then takes."""
    state, host = view.value("state"), view.value("host").strip()
    try:
        stale = parse_duration(view.value("stale")) if view.value("stale") else None
    except ValueError as error:
        raise UsageError(f"The time without a successful poll is not valid: {error}.") from None
    return Filter(
        state=state if state in list(State) else None,
        troubled=state == _TROUBLED,
        cause=view.value("cause") or None,
        host=parse_host(host) if host else None,
        exact_host=view.value("on") or None,
        follower=view.value("user") or None,
        listed={"yes": True, "no": False}.get(view.value("listed")),
        suggested=view.value("listed") == "suggested",
        stale=stale,
        search=view.value("q").strip() or None,
    )


async def browse(
    view: View, which: Filter, order: Order, limit: int, offset: int = 0, after: int = 0
) -> Paged[Summary]:
    found = await feeds.browse(view.db, which, order, limit, offset, after)
    return replace(found, rows=await users.named(view.db, None, found.rows))
