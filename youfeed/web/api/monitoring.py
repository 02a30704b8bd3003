"""Health and Prometheus metrics. The figures are the whole service's, whichever process answers."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from pydantic import BaseModel

from youfeed.accounts.keys import Scope
from youfeed.alerts import webhooks
from youfeed.db import counters
from youfeed.db.trouble import DatabaseTrouble, Trouble
from youfeed.errors import DatabaseUnavailable
from youfeed.feeds import listing
from youfeed.feeds.types import State
from youfeed.fetch import hosts
from youfeed.stories import progress
from youfeed.web.overload import Traffic
from youfeed.web.problems import Refusal
from youfeed.web.routing import Call, Routes

_DATABASE_ANSWERS_WITHIN = 3
_COUNTERS = {
    "polls": ("outcome", "Polls, by outcome."),
    "requests": ("purpose", "Requests sent, by purpose."),
    "entries": ("change", "Entries stored."),
    "our_troubles": ("shortage", "Requests that waited or failed for want of something of ours."),
}
_PLAIN_COUNTERS = {
    "pushes": "WebSub pushes stored.",
    "shed_requests": "Requests to our server that got 503 because too many were waiting.",
    "clock_steps": "Times that a process saw its clock, or the database's, jump.",
}
_HISTOGRAMS = {
    "schedule_lag": "From a poll's planned time to its start.",
    "entry_delay": "From an entry's publication to its storage.",
    "turn_wait": "From a request being ready to its turn, connecting included.",
}

routes = Routes(tag="monitoring")


class Health(BaseModel):
    status: Literal["ok"]


@dataclass
class _Collected(Collector):
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


@routes.add("GET", "/healthz", {200: Health}, scope=None)
async def healthz(_: Call) -> object:
    """Tell that the process answers."""
    return {"status": "ok"}


@routes.add("GET", "/readyz", {200: Health}, scope=None)
async def readyz(call: Call) -> object:
    """Tell that the database answers and can store, and that the scheduler is alive."""
    try:
        async with asyncio.timeout(_DATABASE_ANSWERS_WITHIN):
            trouble = await call.db.trouble()
    except TimeoutError:
        trouble = Trouble.UNREACHABLE
    if trouble:
        raise DatabaseTrouble(trouble)
    if not call.server.scheduler.is_alive:
        raise Refusal(503, "scheduler_stopped", "The scheduler is not running.", retry_after=5)
    return {"status": "ok"}


# An overload must still be seen.
@routes.add("GET", "/metrics", {200: "text/plain"}, scope=Scope.METRICS, traffic=Traffic.UNQUEUED)
async def metrics(call: Call) -> web.Response:
    """Give metrics in Prometheus's text format."""
    trouble = await call.db.trouble()
    if trouble is Trouble.UNREACHABLE:
        raise DatabaseTrouble(trouble)
    gauge = _gauge("database_trouble", "1 while the database cannot store, by cause.", "cause")
    for cause in (Trouble.READ_ONLY, Trouble.DISK_FULL):
        gauge.add_metric([cause], cause is trouble)
    found: list[Metric] = [gauge]
    try:
        if not trouble:
            await call.app.metrics.save()
        totals = await counters.totals(call.db)
        found += [*_counters(totals), *await _gauges(call, totals)]
        found += _of_webhooks(await webhooks.list_webhooks(call.db))
    except DatabaseUnavailable:
        if not trouble:  # A full disk may have stopped the server, and must still be named.
            raise
    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=generate_latest(_Collected(found)), headers=headers)


def _counters(totals: dict[str, float]) -> Iterator[Metric]:
    for name, (label, meaning) in _COUNTERS.items():
        counter = CounterMetricFamily(f"youfeed_{name}", meaning, labels=[label])
        for value, total in _under(name, totals).items():
            counter.add_metric([value], total)
        yield counter
    for name, meaning in _PLAIN_COUNTERS.items():
        yield CounterMetricFamily(f"youfeed_{name}", meaning, totals.get(name, 0))
    for name, meaning in _HISTOGRAMS.items():
        counts = _under(name, totals)
        bounds = [*map(str, counters.HISTOGRAMS[name]), "+Inf"]
        buckets = list(zip(bounds, accumulate(counts.get(b, 0) for b in bounds), strict=True))
        seconds = counts.get("sum", 0)
        yield HistogramMetricFamily(f"youfeed_{name}_seconds", meaning, buckets, seconds)


async def _gauges(call: Call, totals: dict[str, float]) -> list[Metric]:
    db, polls = call.db, _under("polls", totals)
    states, held = await listing.count_by_state(db), await hosts.count_holds(db)
    feeds = _gauge("feeds", "Feeds, by state.", "state")
    for state in State:
        feeds.add_metric([state], sum(row.feeds for row in states if row.state == state))
    warned = _gauge("feed_warnings", "Followed or listed feeds with a warning, by code.", "code")
    for code, number in (await listing.count_warnings(db)).items():
        warned.add_metric([code], number)
    share = polls.get("not_modified", 0) / (sum(polls.values()) or 1)
    story_lag = await progress.lag(db) if call.settings.stories else 0
    plain = (
        ("not_modified_ratio", "The share of all polls that were answered 304.", share),
        ("overdue_feeds", "Feeds over a minute late.", sum(row.overdue for row in states)),
        ("paused_hosts", "Hosts that are paused or resting.", held.paused),
        ("blocked_hosts", "Hosts that have opted out or are stopped.", held.blocked),
        ("workers", "Polling processes alive.", await counters.workers(db)),
        ("story_lag_seconds", "How far behind the grouping of stories is.", story_lag),
    )
    return [
        feeds,
        warned,
        *(GaugeMetricFamily(f"youfeed_{name}", text, n) for name, text, n in plain),
    ]


def _of_webhooks(listed: list[webhooks.Webhook]) -> list[Metric]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return _gauge(f"webhook_{name}", meaning, "webhook", *labels)

    lag = gauge("lag_seconds", "The age of the oldest thing not yet delivered.")
    failures = gauge("failures", "Attempts that failed since the last delivery.")
    error = gauge("last_error_timestamp_seconds", "When an attempt last failed.", "error")
    for one in listed:
        lag.add_metric([str(one.id)], one.lag_seconds)
        failures.add_metric([str(one.id)], one.failures)
        if one.last_error and one.last_error_at:
            error.add_metric([str(one.id), one.last_error], one.last_error_at.timestamp())
    return [lag, failures, error]


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"youfeed_{name}", meaning, labels=labels)


def _under(name: str, totals: dict[str, float]) -> dict[str, float]:
    prefix = f"{name}:"
    return {k.removeprefix(prefix): v for k, v in totals.items() if k.startswith(prefix)}
