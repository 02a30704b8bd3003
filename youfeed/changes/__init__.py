"""The log of what happened to entries and feeds. Everything downstream of a poll reads it."""

from youfeed.changes.store.consumers import (
    CIRCLE,
    consume,
    consume_entries,
    cursor_of,
    lags,
    queue_again,
    queued_for,
    register,
    skip,
)
from youfeed.changes.store.log import NEXT_ID, present, prune, read, record, recording
from youfeed.changes.types import Change, Circle, Cursor, Kind

__all__ = [
    "CIRCLE",
    "NEXT_ID",
    "Change",
    "Circle",
    "Cursor",
    "Kind",
    "consume",
    "consume_entries",
    "cursor_of",
    "lags",
    "present",
    "prune",
    "queue_again",
    "queued_for",
    "read",
    "record",
    "recording",
    "register",
    "skip",
]
