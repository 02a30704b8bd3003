"""Keys, the record of operators' actions, and what the reports are made of."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from youfeed.display import printable
from youfeed.errors import UsageError

MAX_NOTE = 500


class Scope(StrEnum):
    """What a key opens."""

    READER = "reader"
    CHANGES = "changes"
    METRICS = "metrics"
    ADMIN = "admin"


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    scope: Scope
    created_at: datetime


@dataclass(frozen=True, slots=True)
class NewKey:
    name: str
    scope: Scope
    # The secret itself, which is not stored.
    key: str


class Via(StrEnum):
    COMMAND_LINE = "command line"
    DASHBOARD = "dashboard"
    API = "API"


@dataclass(frozen=True, slots=True)
class Operator:
    """Where an action comes from, and what the next operator should know of it."""

    via: Via = Via.COMMAND_LINE
    note: str | None = None

    def __post_init__(self) -> None:
        if self.note and (len(self.note) > MAX_NOTE or printable(self.note) != self.note):
            raise UsageError(f"A note takes at most {MAX_NOTE} printable characters, on one line.")


WITHOUT_NOTE = Operator()


class Action(StrEnum):
    BLOCK = "block"
    PURGE = "purge"
    UNBLOCK = "unblock"
    RESUME = "resume"
    MOVE = "move"
    SET = "set"
    TAKEDOWN = "takedown"
    UNDO_TAKEDOWN = "undo takedown"
    ADD_KEY = "add key"
    REVOKE_KEY = "revoke key"
    ADD_WEBHOOK = "add webhook"
    REMOVE_WEBHOOK = "remove webhook"


@dataclass(frozen=True, slots=True)
class RecordedAction:
    time: datetime
    action: str
    via: str
    host: str | None
    feed_id: int | None
    detail: str
    note: str | None


@dataclass(frozen=True, slots=True)
class Coverage:
    """What a host and its subdomains hold."""

    hosts: int
    # The few with the most feeds.
    largest_hosts: list[str]
    feeds: int
    followers: int
    entries: int


@dataclass(frozen=True, slots=True)
class TroubleGroup:
    """The feeds of one host that are in trouble for one cause."""

    cause: str
    host: str
    feeds: int
    # When the last of them still worked, or else was added.
    since: datetime
    # The one that was added last.
    feed_id: int


@dataclass(frozen=True, slots=True)
class UserCount:
    user: str
    subscriptions: int


@dataclass(frozen=True, slots=True)
class Holdings:
    """What deleting a user would delete."""

    subscriptions: int
    saved: int
    marks: int
    alerts: int
    # The unlisted feeds that only they follow, and those feeds' entries.
    private_feeds: int
    private_entries: int
    has_password: bool


@dataclass(frozen=True, slots=True)
class Spread:
    """Seconds that half, 95 in 100 and all of the samples stayed within.

    Each is the bound of a histogram's bucket, or None if it lies beyond the last.
    """

    median: float | None
    p95: float | None
    most: float | None


@dataclass(frozen=True, slots=True)
class LastDay:
    """A figure is None where there was nothing to measure."""

    polls: int
    new_entries: int
    share_of_304s: float | None
    # Failed polls by cause, the commonest first.
    failures: dict[str, int]
    schedule_lag: Spread | None
    entry_delay: Spread | None
    story_lag: Spread | None
    webhook_lag: Spread | None
