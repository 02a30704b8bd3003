"""What the grouper is given, and what it decides."""

from dataclasses import dataclass, field
from datetime import datetime

from youfeed.changes.types import Circle

# The grouper's name among the change log's consumers.
CONSUMER = "stories"


@dataclass(frozen=True, slots=True)
class Headline:
    """An entry, as far as grouping looks at it."""

    entry_id: int
    # The site that it links to.
    site: str
    title: str
    excerpt: str
    published_at: datetime
    # The grouper's only clock, so that its result does not depend on when it runs.
    found_at: datetime
    # The site that serves its feed. Unlike the link, that is not the feed's to choose.
    voice: str
    circle: int = Circle.LISTED


@dataclass(slots=True)
class Grouping:
    """The outcome of a batch of headlines."""

    # Entry to story.
    stories: dict[int, int] = field(default_factory=dict)
    # A story that is no more, to the one that took its entries.
    merges: dict[int, int] = field(default_factory=dict)
    # What to store for a restart: a story's circle and packed profile, or None if it has closed.
    profiles: dict[int, tuple[int, bytes] | None] = field(default_factory=dict)
    # Entries that the grouper failed to read and left alone, with the error.
    unread: dict[int, str] = field(default_factory=dict)
