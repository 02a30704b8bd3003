"""An entry: one article in one feed."""

from dataclasses import dataclass
from datetime import datetime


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
