"""What the grouper is given, and what it decides."""

from dataclasses import dataclass, field
from datetime import datetime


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
    # The same for every copy of one article.
    article: int | None = None


@dataclass(slots=True)
class Grouping:
    """The outcome of a batch of headlines."""

    # Entry to story.
    stories: dict[int, int] = field(default_factory=dict)
    # A story that is no more, to the one that took its entries.
    merges: dict[int, int] = field(default_factory=dict)
    # What to store for a restart: the packed profile, or None where a story is no longer open.
    profiles: dict[int, bytes | None] = field(default_factory=dict)
