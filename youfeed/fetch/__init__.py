"""The gate, through which every request to a site passes, and what it remembers of hosts."""

from youfeed.fetch.failures import forget_failures, recall_failures, remember_failure
from youfeed.fetch.store.hosts import (
    count_holds,
    lift_holds,
    opted_out_under,
    place_hold,
    sweep_holds,
    update_host,
)
from youfeed.fetch.store.request_log import (
    LOG_KEPT,
    browse_requests,
    erase_logged_paths,
    expire_log,
    hosts_asked_for,
    last_status,
    logged_requests,
    traffic,
    what_led_to,
)
from youfeed.fetch.store.robots import outdate_robots
from youfeed.fetch.store.turns import rewind_slots, sweep_slots

__all__ = [
    "LOG_KEPT",
    "browse_requests",
    "count_holds",
    "erase_logged_paths",
    "expire_log",
    "forget_failures",
    "hosts_asked_for",
    "last_status",
    "lift_holds",
    "logged_requests",
    "opted_out_under",
    "outdate_robots",
    "place_hold",
    "recall_failures",
    "remember_failure",
    "rewind_slots",
    "sweep_holds",
    "sweep_slots",
    "traffic",
    "update_host",
    "what_led_to",
]
