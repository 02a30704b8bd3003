"""What the grouper is given, and what it decides."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

# The grouper's name among the change log's consumers.
CONSUMER = "stories"


@dataclass(frozen=True, slots=True)
class Headline:
    """An entry, as far as grouping looks at it."""

    entry_id: int
    site: str
    title: str
    excerpt: str
    published_at: datetime
    # The grouper's only clock, so that its result does not depend on when it runs.
    found_at: datetime
    # The entries of other feeds that are the same article, each with its story if it has one.
    copies: Mapping[int, int | None] = field(default_factory=dict)


@dataclass(slots=True)
class Grouping:
    """The outcome of a batch of headlines."""

    # Entry to story.
    stories: dict[int, int] = field(default_factory=dict)
    # A story that is no more, to the one that took its entries.
    merges: dict[int, int] = field(default_factory=dict)
    # What to store for a restart: the packed profile, or None where a story is no longer open.
    profiles: dict[int, bytes | None] = field(default_factory=dict)
    # Entries that the grouper failed to read and left alone, with the error.
    unread: dict[int, str] = field(default_factory=dict)
