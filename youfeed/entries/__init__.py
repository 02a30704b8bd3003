"""Entries: which is which, storing them, and how long they are kept."""

from youfeed.entries.rules.search import Search, Wording, any_of, parse
from youfeed.entries.store.deleting import (
    delete,
    erase,
    expire,
    postpone_expiry,
    prune_changes,
    purge,
)
from youfeed.entries.store.merging import (
    doubles,
    is_visible,
    leave_audiences,
    merge,
    present_ids,
    restrict,
)
from youfeed.entries.store.rows import COLUMNS, count, to_entry, told_of
from youfeed.entries.store.searching import STEMS, matches
from youfeed.entries.store.takedowns import copies_of, lift_takedown, take_down, takedowns
from youfeed.entries.store.writing import Intake, Vanished, add_image, write
from youfeed.entries.types import Entry

__all__ = [
    "COLUMNS",
    "STEMS",
    "Entry",
    "Intake",
    "Search",
    "Vanished",
    "Wording",
    "add_image",
    "any_of",
    "copies_of",
    "count",
    "delete",
    "doubles",
    "erase",
    "expire",
    "is_visible",
    "leave_audiences",
    "lift_takedown",
    "matches",
    "merge",
    "parse",
    "postpone_expiry",
    "present_ids",
    "prune_changes",
    "purge",
    "restrict",
    "take_down",
    "takedowns",
    "to_entry",
    "told_of",
    "write",
]
