"""What a poll learns, the outcome that follows from it, and what is reported."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from youfeed.entries.rules.identity import Changes
from youfeed.errors import PAUSES, REFUSALS, Busy, Cause, FetchError
from youfeed.feeds.types import Description, Health, Move, Pace
from youfeed.fetch.types import Response, Validators
from youfeed.formats.feeds.document import Document
from youfeed.polling.rules.schedule import Plan
from youfeed.urls import Url

# A result's outcome when its feed was handed back, kept from its host, or taken over.
DEFERRED = "deferred"
HELD = "held"
LOST = "lease_lost"


class OverShare(Busy):
    """The reader's own feeds have had their polls of a site for now."""

    def __init__(self, message: str, retry_at: datetime, share: int) -> None:
        super().__init__(message, retry_at)
        self.args = (message,)  # It is a feed's reason, and there is nobody to try again.
        self.share = share


@dataclass(frozen=True)
class Reading:
    """An answer that we could use."""

    response: Response
    # None for a 304, and for a document that may lack entries.
    body_hash: int | None = None
    # Empty when nothing has changed. A sitemap index has a document for each child, by its key.
    documents: Mapping[int | None, Document] = field(default_factory=dict)
    parts: dict[str, Any] | None = None
    # Where discovery found the feed of an imported site.
    found_at: Url | None = None


class Failure(NamedTuple):
    error: FetchError
    # Whether a request for the feed went out.
    has_asked: bool = False
    # Whether most hosts are failing, so that the fault is likely our own network's.
    is_ours: bool = False


@dataclass(frozen=True, slots=True)
class Answered:
    """What follows from every poll that succeeds."""

    at: datetime
    status: int
    plan: Plan
    pace: Pace
    validators: Validators
    move: Move
    crawl_delay: float | None
    # Why a healthy feed lacks entries, where that would puzzle.
    reason: str | None
    left_out_at: datetime | None
    # Seconds since its last success that do not count towards retention.
    unwatched: float


@dataclass(frozen=True, slots=True)
class NotModified(Answered):
    """A 304, or the same body again."""


@dataclass(frozen=True, slots=True)
class News:
    """What documents have brought."""

    changes: Changes
    # None if it is as before.
    description: Description | None
    source: str | None
    last_entry_at: datetime | None
    intake: tuple[tuple[int, int], ...]
    images_until: datetime | None


@dataclass(frozen=True, slots=True)
class Updated(Answered):
    """The feed answered with documents."""

    news: News
    parts: dict[str, Any] | None


@dataclass(frozen=True, slots=True)
class Pushed:
    """It leaves the schedule and the validators alone."""

    at: datetime
    news: News
    pace: Pace
    reason: str | None
    left_out_at: datetime | None


@dataclass(frozen=True, slots=True)
class Failed:
    at: datetime
    status: int | None
    health: Health
    due_at: datetime | None
    # When a request last went without validators, which this one may have.
    read_whole_at: datetime | None
    crawl_delay: float | None

    @property
    def is_refusal(self) -> bool:
        return self.health.cause in (*REFUSALS, *PAUSES, Cause.GONE)


@dataclass(frozen=True, slots=True)
class Deferred:
    """The feed could not be fetched now. That is no poll, and no failure."""

    queued_until: datetime | None
    due_at: datetime | None
    crawl_delay: float | None
    reason: str | None
    awaited_share: int | None = None
    waiting_since: datetime | None = None


Outcome = NotModified | Updated | Pushed | Failed | Deferred


@dataclass(frozen=True, slots=True)
class Result:
    feed_id: int
    url: str
    # As in the feed's history: `updated`, `unchanged`, `not_modified`, or a failure's cause.
    outcome: str
    status: int | None = None
    due_at: datetime | None = None
    new: int = 0
    edited: int = 0
    reason: str | None = None
    images_until: datetime | None = None
    # robots.txt kept us out, so the feed was not asked for. That is no poll to count.
    was_kept_out: bool = False
