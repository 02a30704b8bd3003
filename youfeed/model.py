"""The values that pass between the layers."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from youfeed.errors import Cause
from youfeed.formats.types import Hints, Kind

# The end of a hold that only an operator can lift.
FOREVER = datetime(9999, 1, 1, tzinfo=UTC)
MAX_USER_LENGTH = 200
# The user on whose behalf the operator follows feeds.
ADMIN = "admin"


class State(StrEnum):
    ACTIVE = "active"
    BACKOFF = "backoff"
    DISALLOWED = "disallowed"
    BLOCKED = "blocked"
    GONE = "gone"
    UNFOLLOWED = "unfollowed"


class Purpose(StrEnum):
    FEED = "feed"
    ROBOTS = "robots"
    DISCOVERY = "discovery"
    IMAGE = "image"
    CHECK = "check"
    SITEMAP = "sitemap"
    WEBSUB = "websub"


@dataclass(frozen=True, slots=True)
class Health:
    state: State = State.ACTIVE
    cause: Cause | None = None
    reason: str | None = None
    failures: int = 0
    refusals: int = 0
    throttled_since: datetime | None = None


@dataclass(frozen=True, slots=True)
class Validators:
    """Header values are held as Latin-1, which gives every byte a character of its own."""

    etag: str | None = None
    last_modified: str | None = None
    body_hash: int | None = None
    read_whole_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Pace:
    """Stories seen and seconds watched, both fading with age, as of `paced_at`."""

    stories: float = 0
    watched: float = 0
    paced_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Move:
    moving_to: str | None = None
    move_sightings: int = 0


@dataclass(frozen=True, slots=True)
class Feed:
    """All that a poll needs to know, and all that it may change."""

    id: int
    url: str
    kind: Kind = Kind.FEED
    # What a person typed, for as long as it is not known to be a feed.
    source: str | None = None
    title: str | None = None
    site_url: str | None = None
    followers: int = 0
    health: Health = field(default_factory=Health)
    validators: Validators = field(default_factory=Validators)
    pace: Pace = field(default_factory=Pace)
    hints: Hints = field(default_factory=Hints)
    move: Move = field(default_factory=Move)
    # Per child of a sitemap index: its validators and its last modification.
    parts: dict[str, Any] | None = None
    hub_url: str | None = None
    topic_url: str | None = None
    pushed_until: datetime | None = None
    images_until: datetime | None = None
    own_interval: float | None = None
    user_agent: str | None = None
    crawl_delay: float | None = None
    interval_seconds: float | None = None
    interval_basis: str | None = None
    due_at: datetime | None = None
    queued_until: datetime | None = None
    lease: int | None = None
    polls: int = 0
    last_status: int | None = None
    last_polled_at: datetime | None = None
    last_success_at: datetime | None = None
    last_entry_at: datetime | None = None
