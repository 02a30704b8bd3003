"""Entries: which is which, storing them, and how long they are kept."""

from youfeed.entries.store.deleting import delete, expire, prune_changes, purge
from youfeed.entries.store.merging import merge
from youfeed.entries.store.rows import COLUMNS, count, to_entry, told_of
from youfeed.entries.store.takedowns import lift_takedown, take_down, takedowns
from youfeed.entries.store.writing import Intake, Vanished, add_image, write
from youfeed.entries.types import Entry

__all__ = [
    "COLUMNS",
    "Entry",
    "Intake",
    "Vanished",
    "add_image",
    "count",
    "delete",
    "expire",
    "lift_takedown",
    "merge",
    "prune_changes",
    "purge",
    "take_down",
    "takedowns",
    "to_entry",
    "told_of",
    "write",
]
