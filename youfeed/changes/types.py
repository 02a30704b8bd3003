"""What happened, and positions in the log of it."""

from enum import IntEnum, StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    ADDED = "added"
    # What an entry shows has changed: its text, its picture or its feed.
    EDITED = "edited"
    # The entry got its story, or moved to the one that its story was merged into.
    GROUPED = "grouped"
    DELETED = "deleted"
    FEED_CHANGED = "feed_changed"


class Circle(IntEnum):
    """Whose feed an entry is from, the most trusted first."""

    LISTED = 0
    # The others are unlisted.
    OPERATORS = 1
    # Several readers follow it.
    SHARED = 2
    # From here up, each number is the circle of one reader's own feeds.
    PRIVATE = 3


class Change(NamedTuple):
    """A row of the log, or the part of it that fits a batch."""

    id: int
    kind: Kind
    # Of feeds for `FEED_CHANGED`, and else of entries.
    ids: list[int]


class Cursor(NamedTuple):
    """Everything before row `number` has been read, and `offset` ids of that row."""

    number: int = 0
    offset: int = 0


class Batch(NamedTuple):
    changes: list[Change]
    next_cursor: Cursor


class Lag(NamedTuple):
    consumer: str
    # The age of the oldest change that it has yet to work on, or 0.
    seconds: float
