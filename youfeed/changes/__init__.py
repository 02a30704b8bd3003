"""The log of what happened to entries and feeds. Everything downstream of a poll reads it."""

from youfeed.changes.store.consumers import consume, cursor_of, lags, register, skip
from youfeed.changes.store.log import NEXT_ID, present, prune, read, record, recording
from youfeed.changes.types import Change, Cursor, Kind

__all__ = [
    "NEXT_ID",
    "Change",
    "Cursor",
    "Kind",
    "consume",
    "cursor_of",
    "lags",
    "present",
    "prune",
    "read",
    "record",
    "recording",
    "register",
    "skip",
]
