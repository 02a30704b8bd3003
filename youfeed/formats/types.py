"""What the readers return."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    FEED = "feed"
    SITEMAP = "sitemap"


class Enclosure(NamedTuple):
    """A sound or video file, with its media type and its size in bytes."""

    url: str
    type: str
    length: int | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """An article as its feed tells it, cleaned."""

    url: str | None = None
    title: str | None = None
    summary: str | None = None
    author: str | None = None
    image_url: str | None = None
    published_at: datetime | None = None
    guid: str | None = None
    categories: tuple[str, ...] = ()
    enclosures: tuple[Enclosure, ...] = ()


@dataclass(frozen=True, slots=True)
class Hints:
    """What a feed's document asks of its pollers. Hours are in UTC, and Monday is 0."""

    ttl: float = 0
    skip_hours: tuple[int, ...] = ()
    skip_days: tuple[int, ...] = ()
    # sy:updatePeriod, which is only a guess: WordPress writes "hourly" into every feed.
    update_period: float = 0


@dataclass(frozen=True, slots=True)
class Listed:
    """One line of a subscription list."""

    source: str
    title: str | None = None
    site_url: str | None = None
    folders: tuple[tuple[str, ...], ...] = ()
    kind: Kind = Kind.FEED
