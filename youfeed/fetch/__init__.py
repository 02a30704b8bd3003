"""The gate, through which every request to a site passes, and what it remembers of hosts."""

from youfeed.fetch.store.failures import (
    forget_failures,
    recall_failures,
    remember_failure,
    remember_refusal,
)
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
    erase_logged_paths,
    expire_log,
    logged_requests,
)
from youfeed.fetch.store.turns import rewind_slots, sweep_slots

__all__ = [
    "LOG_KEPT",
    "count_holds",
    "erase_logged_paths",
    "expire_log",
    "forget_failures",
    "lift_holds",
    "logged_requests",
    "opted_out_under",
    "place_hold",
    "recall_failures",
    "remember_failure",
    "remember_refusal",
    "rewind_slots",
    "sweep_holds",
    "sweep_slots",
    "update_host",
]
