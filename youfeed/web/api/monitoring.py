"""Health and Prometheus metrics. The figures are the whole service's, whichever process answers."""

import asyncio
from collections import Counter
from collections.abc import Iterator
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

from youfeed.admin.keys import Scope
from youfeed.alerts import webhooks
from youfeed.db import counters
from youfeed.db.trouble import DatabaseTrouble, Trouble
from youfeed.errors import DatabaseUnavailable
from youfeed.feeds import listing
from youfeed.feeds.types import State, StateCount
from youfeed.fetch import hosts
from youfeed.fetch.types import HoldCounts
from youfeed.stories import progress
from youfeed.web.api.operator import WebhookMetrics
from youfeed.web.context import Call
from youfeed.web.overload import Traffic
from youfeed.web.problems import Refusal
from youfeed.web.routing import Routes, json_response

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

routes = Routes()


class Health(BaseModel):
    status: Literal["ok"]


@routes.add("GET", "/healthz", {200: Health}, scope=None)
async def healthz(_: Call) -> web.Response:
    """Tell that the process answers."""
    return json_response({"status": "ok"})


@routes.add("GET", "/readyz", {200: Health}, scope=None)
async def readyz(call: Call) -> web.Response:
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
    return json_response({"status": "ok"})


# An overload must still be seen.
@routes.add("GET", "/metrics", {200: "text/plain"}, scope=Scope.METRICS, traffic=Traffic.UNQUEUED)
async def metrics(call: Call) -> web.Response:
    """Give metrics in Prometheus's text format."""
    trouble = await call.db.trouble()
    if trouble is Trouble.UNREACHABLE:
        raise DatabaseTrouble(trouble)
    body = generate_latest(_DatabaseTrouble(trouble))
    try:
        if not trouble:
            await call.app.metrics.save()
        body += generate_latest(await _take_snapshot(call))
        body += generate_latest(WebhookMetrics(await webhooks.list_webhooks(call.db)))
    except DatabaseUnavailable:
        if not trouble:  # A full disk may have stopped the server, and must still be named.
            raise
    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=body, headers=headers)


async def _take_snapshot(call: Call) -> "_Snapshot":
    db = call.db
    return _Snapshot(
        await counters.totals(db),
        await listing.count_by_state(db),
        await hosts.count_holds(db),
        await counters.workers(db),
        await progress.lag(db) if call.settings.stories else 0,
    )


class _DatabaseTrouble(Collector):
    def __init__(self, trouble: Trouble | None) -> None:
        self._trouble = trouble

    def collect(self) -> Iterator[Metric]:
        meaning = "1 while the database cannot store, by cause."
        gauge = GaugeMetricFamily("youfeed_database_trouble", meaning, labels=["cause"])
        for cause in (Trouble.READ_ONLY, Trouble.DISK_FULL):
            gauge.add_metric([cause], cause is self._trouble)
        yield gauge


class _Snapshot(Collector):
    def __init__(
        self,
        totals: dict[str, float],
        feeds: list[StateCount],
        hosts: HoldCounts,
        workers: int,
        story_lag: float,
    ) -> None:
        self._totals = totals
        self._feeds = feeds
        self._hosts = hosts
        self._workers = workers
        self._story_lag = story_lag

    def collect(self) -> Iterator[Metric]:
        for name, (label, meaning) in _COUNTERS.items():
            counter = CounterMetricFamily(f"youfeed_{name}", meaning, labels=[label])
            for value, total in self._under(name).items():
                counter.add_metric([value], total)
            yield counter
        for name, meaning in _PLAIN_COUNTERS.items():
            yield CounterMetricFamily(f"youfeed_{name}", meaning, self._totals.get(name, 0))
        for name, meaning in _HISTOGRAMS.items():
            counts = self._under(name)
            bounds = [*map(str, counters.HISTOGRAMS[name]), "+Inf"]
            buckets = list(zip(bounds, accumulate(counts.get(b, 0) for b in bounds), strict=True))
            yield HistogramMetricFamily(
                f"youfeed_{name}_seconds", meaning, buckets, counts.get("sum", 0)
            )
        yield from self._gauges()

    def _gauges(self) -> Iterator[Metric]:
        states: Counter[str] = Counter()
        for row in self._feeds:
            states[row.state] += row.feeds
        feeds = GaugeMetricFamily("youfeed_feeds", "Feeds, by state.", labels=["state"])
        for state in State:
            feeds.add_metric([state], states[state])
        yield feeds
        polls = self._under("polls")
        share = polls.get("not_modified", 0) / (sum(polls.values()) or 1)
        for name, meaning, value in (
            ("not_modified_ratio", "The share of all polls that were answered 304.", share),
            ("overdue_feeds", "Feeds over a minute late.", sum(r.overdue for r in self._feeds)),
            ("paused_hosts", "Hosts that are paused or resting.", self._hosts.paused),
            ("blocked_hosts", "Hosts that have opted out or are stopped.", self._hosts.blocked),
            ("workers", "Polling processes alive.", self._workers),
            ("story_lag_seconds", "How far behind the grouping of stories is.", self._story_lag),
        ):
            yield GaugeMetricFamily(f"youfeed_{name}", meaning, value)

    def _under(self, name: str) -> dict[str, float]:
        prefix = f"{name}:"
        return {k.removeprefix(prefix): v for k, v in self._totals.items() if k.startswith(prefix)}
