"""An entry: one article in one feed."""

from dataclasses import dataclass
from datetime import datetime, timedelta

# An article that is this old when we find it is no news.
BACKLOG_AGE = timedelta(days=2)
# The fingerprint of an entry from its feed's old address. No item has it, so each is read anew.
UNCONFIRMED = 0


@dataclass(frozen=True, slots=True)
class Enclosure:
    """A sound or video file, with its media type and its size in bytes."""

    url: str
    type: str
    length: int | None


@dataclass(frozen=True, slots=True)
class Entry:
    """What a stored entry shows of itself. Each field is a column, and public."""

    id: int
    feed_id: int
    url: str | None
    title: str | None
    summary: str | None
    author: str | None
    image_url: str | None
    published_at: datetime
    first_seen_at: datetime
    story_id: int | None
    edited_at: datetime | None
    # It came with its feed's first read, or was old when we found it.
    backlog: bool
    # Only an old address of its feed served it, and only those who followed that may see it.
    restricted: bool
    categories: tuple[str, ...]
    enclosures: tuple[Enclosure, ...]


@dataclass(frozen=True, slots=True)
class Takedown:
    url: str
    created_at: datetime
