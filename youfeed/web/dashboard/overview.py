"""Whether all is well, what needs attention, what has arrived, and what operators have done."""

import asyncio
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from aiohttp import web

from youfeed.admin import overviews, reports
from youfeed.admin.record import browse_record
from youfeed.admin.reports import SOUND
from youfeed.db import counters
from youfeed.db.database import Database
from youfeed.db.paging import Paged
from youfeed.errors import HOLDS, Cause
from youfeed.feeds import listing, records
from youfeed.reading import timelines, types
from youfeed.urls import Url, parse_host
from youfeed.web.dashboard import render
from youfeed.web.dashboard.render import ROWS, feeds_by_id
from youfeed.web.routing import Call, Routes

# The number of bars, and the time that each covers.
SPANS = {"hour": (60, timedelta(minutes=1)), "day": (48, timedelta(minutes=30))}
_FEWEST_BARS = 10
_HEADLINES = 6
_HOSTS_A_CAUSE = 2
_FEEDS_A_WARNING = 10
# Entries have no cheap count, so the list ends here. A search reaches older ones.
_MOST_LISTED = 500
_POLL_SERIES = {"updated": "news", "not_modified": "304", "unchanged": "unchanged"}

routes = Routes()


@dataclass(frozen=True)
class Chart:
    title: str
    series: tuple[str, ...]
    # Each bar's start, and its height by series.
    bars: list[tuple[datetime, Counter[str]]]

    @property
    def peak(self) -> int:
        return max(heights.total() for _, heights in self.bars)

    def total(self, series: str) -> int:
        return sum(heights[series] for _, heights in self.bars)


@routes.add("GET", "/")
async def overview(call: Call) -> web.Response:
    db, span = call.db, "day" if call.text("span") == "day" else "hour"
    await call.app.metrics.save()
    report, trouble = await asyncio.gather(
        reports.status(db, call.settings), overviews.newest_trouble(db, _HOSTS_A_CAUSE)
    )
    latest, _ = await timelines.timeline(db, types.Query(), _HEADLINES)
    samples = [group.feed_id for groups in trouble.values() for group in groups]
    return render.page(
        call,
        "overview.html",
        report=report,
        in_trouble=sum(n for cause, n in report["reasons"].items() if cause != Cause.OPTED_OUT),
        trouble=trouble,
        warned=await listing.foremost_warned(db, _HOSTS_A_CAUSE),
        holds=HOLDS,
        span=span,
        charts=await _activity(db, span),
        entries=latest,
        feeds=await feeds_by_id(call, [*samples, *(entry.feed_id for entry in latest)]),
    )


@routes.add("GET", "/attention")
async def attention(call: Call) -> web.Response:
    groups = await overviews.browse_trouble(call.db, render.window(call))
    samples = await feeds_by_id(call, [group.feed_id for group in groups.rows])
    is_start = not (call.text("q") or render.window(call).offset)
    return render.page(
        call,
        "attention.html",
        groups=groups,
        feeds=samples,
        holds=HOLDS,
        warned=await listing.foremost_warned(call.db, _FEEDS_A_WARNING) if is_start else {},
        counts=await listing.count_warnings(call.db),
    )


@routes.add("GET", "/entries")
async def entry_list(call: Call) -> web.Response:
    feed = await records.resolve(call.db, call.text("feed")) if call.text("feed") else None
    query = types.Query(
        call.name("user") or None,
        feed.id if feed else None,
        call.text("q") or None,
        with_muted=True,
    )
    found, more = await timelines.timeline(call.db, query, _MOST_LISTED)
    shown = found[render.window(call).offset :][:ROWS]
    return render.page(
        call,
        "entries.html",
        entries=Paged(shown, len(found), is_exact=not more),
        feeds=await feeds_by_id(call, [entry.feed_id for entry in shown]),
    )


@routes.add("GET", "/record")
async def record(call: Call) -> web.Response:
    host, feed_id = call.text("host") and parse_host(call.text("host")), None
    if call.text("feed"):
        feed = await records.resolve(call.db, call.text("feed"))
        host, feed_id = Url.parse(feed.url).host, feed.id
    listed = await browse_record(call.db, render.window(call), host, feed_id)
    return render.page(
        call, "record.html", record=listed, about=f"feed {feed_id}" if feed_id else host
    )


async def _activity(db: Database, span: str) -> list[Chart]:
    bars, width = SPANS[span]
    start = db.now().replace(second=0, microsecond=0) + timedelta(minutes=1) - bars * width

    def blank(title: str, *series: str) -> Chart:
        return Chart(title, series, [(start + bar * width, Counter()) for bar in range(bars)])

    polls = blank("Polls", *_POLL_SERIES.values(), "failed")
    entries = blank("New entries", "entries")
    for minute, name, value in await counters.by_minute(db, start):
        kind, _, outcome = name.partition(":")
        bar = min((minute - start) // width, bars - 1)
        if kind == "polls":
            series = _POLL_SERIES.get(outcome, "unchanged" if outcome in SOUND else "failed")
            polls.bars[bar][1][series] += int(value)
        else:
            entries.bars[bar][1]["entries"] += int(value)
    # A service that has just started fills the chart, and not only its last sliver.
    first = next((bar for bar, (_, heights) in enumerate(polls.bars) if heights), bars)
    skipped = min(first, bars - _FEWEST_BARS)
    return [replace(chart, bars=chart.bars[skipped:]) for chart in (polls, entries)]
