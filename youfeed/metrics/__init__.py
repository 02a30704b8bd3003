"""Counters and heartbeats, in the database so that any process can report the whole service."""

from youfeed.metrics.store.counters import (
    HISTOGRAMS,
    Metrics,
    by_minute,
    sweep_counters,
    totals,
    totals_since,
)
from youfeed.metrics.store.processes import (
    HEARTBEAT,
    alive_here,
    beat,
    leave,
    sweep_processes,
    workers,
)

__all__ = [
    "HEARTBEAT",
    "HISTOGRAMS",
    "Metrics",
    "alive_here",
    "beat",
    "by_minute",
    "leave",
    "sweep_counters",
    "sweep_processes",
    "totals",
    "totals_since",
    "workers",
]
