"""The log of what happened to entries and feeds. Everything downstream of a poll reads it."""

from youfeed.changes.store.consumers import consume, lags, register
from youfeed.changes.store.log import NEXT_ID, present, prune, read, record, recording
from youfeed.changes.types import Change, Cursor, Kind

__all__ = [
    "NEXT_ID",
    "Change",
    "Cursor",
    "Kind",
    "consume",
    "lags",
    "present",
    "prune",
    "read",
    "record",
    "recording",
    "register",
]
