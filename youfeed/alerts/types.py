"""Webhooks, the messages that they are sent, and alerts."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple
from uuid import UUID

from youfeed.errors import YoufeedError
from youfeed.urls import Url

MAX_WEBHOOKS = 20
# Of one user.
MAX_ALERTS = 100


class Event(StrEnum):
    """A message's `type`."""

    CHANGES = "changes"
    ALERT = "alert"


@dataclass(frozen=True)
class NewWebhook:
    """The only value that shows the secret."""

    id: int
    url: str
    events: list[Event]
    secret: str


@dataclass(frozen=True)
class Webhook:
    id: int
    # Without its password or token.
    url: str
    events: list[Event]
    # The age of the oldest thing that it has yet to be told, or 0.
    lag_seconds: float
    # In a row: 0 once a delivery has succeeded, while the last error stays.
    failures: int
    next_attempt_at: datetime | None
    last_error: str | None
    last_error_at: datetime | None
    last_delivered_at: datetime | None


@dataclass(frozen=True)
class Receiver:
    """What it takes to send to a webhook."""

    id: int
    url: Url = field(repr=False)
    secret: str = field(repr=False)
    failures: int


class Message(NamedTuple):
    """A row of the outbox. One `key` never stands for two bodies."""

    id: int
    key: UUID
    event: Event
    body: str


@dataclass(frozen=True)
class Alert:
    id: int
    q: str
    # With the folders nested in it. None is all the user's feeds.
    folder: str | None


class Key(NamedTuple):
    """Two stems, under which the index lists an alert for the entries that have both."""

    stem: str
    other_stem: str


class Candidate(NamedTuple):
    """An alert that the index lists for a new entry of one of its user's feeds."""

    entry_id: int
    alert_id: int
    user: str
    q: str


class DeliveryFailed(YoufeedError):
    """Its words are our own, as a library's or the receiver's may quote a secret in the URL."""
