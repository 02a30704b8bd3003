"""Finding a host, and what it was sent."""

import asyncio
import csv
import io
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from aiohttp import web

from youfeed import admin, feeds, fetch
from youfeed.admin import reports
from youfeed.admin.rules import clues
from youfeed.display import as_dict
from youfeed.errors import NotFound, UsageError
from youfeed.fetch.types import LoggedRequest
from youfeed.server import pages
from youfeed.server.context import Call
from youfeed.server.dashboard import render
from youfeed.server.dashboard.feeds import GLIMPSE, browse
from youfeed.server.dashboard.periods import Period, zone_names
from youfeed.server.dashboard.render import link
from youfeed.server.routing import Routes
from youfeed.urls import parse_host

_FEEDS_SHOWN = 5
_AROUND_A_LINE = timedelta(minutes=30)
# A file is written in steps, so that a busy host's two weeks are never in memory at once.
_CSV_STEP = timedelta(hours=2)
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")

routes = Routes()


def path_of(host: str) -> str:
    return f"/hosts/{quote(host)}"


@routes.add("GET", "/hosts")
async def held_hosts(call: Call) -> web.Response:
    return render.page(
        call, "hosts.html", holds=await feeds.browse_holds(call.db, render.window(call)), choices=[]
    )


@routes.add("GET", "/host", form_on=held_hosts)
@routes.add("POST", "/host", form_on=held_hosts)
async def open_host(call: Call) -> web.Response:
    host, time, target = clues.read(call.text("pasted"))
    hosts = [host] if host else []
    if not host and time and target:
        hosts = await fetch.hosts_asked_for(call.db, target, time)
    if not hosts:
        raise NotFound("That names no host, and our log has no request at its time and path.")
    period = {}
    if time and abs(call.db.now() - time) < fetch.LOG_KEPT:
        period = Period(time - _AROUND_A_LINE, time + _AROUND_A_LINE, UTC).as_query()
    choices = [(host, link(path_of(host), **period)) for host in hosts]
    if len(choices) > 1:
        holds = await feeds.browse_holds(call.db, render.window(call))
        return render.page(call, "hosts.html", holds=holds, choices=choices)
    if "." not in hosts[0] and ":" not in hosts[0]:
        return pages.go_to(link("/feeds", q=hosts[0]))
    return pages.go_to(choices[0][1])


@routes.add("GET", "/hosts/{host}")
async def host_page(call: Call) -> web.Response:
    db, host = call.db, parse_host(call.exact("host"))
    try:
        period = _period(call)
    except UsageError as error:
        call.problem, period = error, Period.read("", "", "", db.now())
    traffic, requests = await asyncio.gather(
        fetch.traffic(db, host, period.since, period.until),
        fetch.browse_requests(db, host, period.since, period.until, render.window(call)),
    )
    return render.page(
        call,
        "host.html",
        host=host,
        holds=await feeds.held_hosts(db, host),
        feeds=await browse(call, feeds.Filter(host=host), feeds.Order.FOLLOWERS, _FEEDS_SHOWN),
        record=await admin.browse_record(db, GLIMPSE, host),
        period=period,
        zones=zone_names(),
        traffic=traffic,
        summary=reports.in_words(traffic),
        requests=requests,
    )


@routes.add("GET", "/hosts/{host}/requests.csv")
async def requests_as_csv(call: Call) -> web.StreamResponse:
    host, period = parse_host(call.exact("host")), _period(call)
    response = web.StreamResponse()
    response.headers["Content-Type"] = "text/csv; charset=utf-8"
    response.headers["Content-Disposition"] = f'attachment; filename="{quote(host)}-requests.csv"'
    await response.prepare(call.request)
    await response.write(_as_csv([list(LoggedRequest.__dataclass_fields__)]))
    for start, end in period.steps(_CSV_STEP):
        requests = await fetch.logged_requests(call.db, host, start, end)
        await response.write(_as_csv([_cells(request, period) for request in requests]))
    await response.write_eof()
    return response


def _period(call: Call) -> Period:
    since, until, zone = (call.text(name) for name in ("since", "until", "tz"))
    return Period.read(since, until, zone, call.db.now())


def _cells(request: LoggedRequest, period: Period) -> list[object]:
    def cell(value: object) -> object:
        if isinstance(value, datetime):
            return value.astimezone(period.zone).isoformat(timespec="milliseconds")
        is_formula = isinstance(value, str) and value.startswith(_STARTS_A_FORMULA)
        return f"'{value}" if is_formula else value

    return list(map(cell, as_dict(request).values()))


def _as_csv(rows: list[list[object]]) -> bytes:
    text = io.StringIO()
    # Quoted, as a spreadsheet that splits at semicolons would start a cell within an address.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()
