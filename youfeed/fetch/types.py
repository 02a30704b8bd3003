"""What is asked of the gate, and what it gives back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from youfeed.errors import FetchError
from youfeed.urls import Url

_PERMANENT_REDIRECTS = (301, 308)


class Purpose(StrEnum):
    FEED = "feed"
    ROBOTS = "robots"
    DISCOVERY = "discovery"
    IMAGE = "image"
    CHECK = "check"
    SITEMAP = "sitemap"
    WEBSUB = "websub"


@dataclass(frozen=True, slots=True)
class Validators:
    """Header values are held as Latin-1, which gives every byte a character of its own."""

    etag: str | None = None
    last_modified: str | None = None
    body_hash: int | None = None
    read_whole_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class LoggedRequest:
    time: datetime
    host: str
    address: str
    method: str
    url: str
    purpose: str
    status: int | None
    bytes: int | None
    duration: float | None
    error: str | None


@dataclass(frozen=True, slots=True)
class Traffic:
    """A summary of a host's requests."""

    # Requests by status, or by what went wrong where there was none.
    statuses: dict[str, int]
    bytes: int
    # The most requests to one host name within any second.
    peak_per_second: int

    @property
    def requests(self) -> int:
        return sum(self.statuses.values())

    @property
    def share_of_304s(self) -> float:
        return self.statuses.get("304", 0) / (self.requests or 1)


class HoldCounts(NamedTuple):
    paused: int
    blocked: int


@dataclass(frozen=True, slots=True)
class Request:
    url: Url
    purpose: Purpose
    headers: Mapping[str, str] = field(default_factory=dict)
    # Makes it a POST, which only a WebSub subscription is.
    form: Mapping[str, str] | None = None
    # Instead of the setting's cap.
    max_body: int | None = None
    # Stop reading, without an error, after so many bytes or at this pattern.
    first_bytes: int | None = None
    stop_at: re.Pattern[bytes] | None = None
    # For the first hop only.
    ignore_robots: bool = False


@dataclass(frozen=True, slots=True)
class Response:
    url: Url
    status: int
    # Names in lower case; values in Latin-1, so that no byte is lost.
    headers: Mapping[str, str]
    body: bytes
    duration: float
    wire_bytes: int
    certificate_expires: datetime | None = None
    # Why this answer is of no use, if it is not.
    problem: FetchError | None = None
    # The address and status of each redirect before it.
    redirects: tuple[tuple[Url, int], ...] = ()

    @property
    def content_type(self) -> str | None:
        return self.headers.get("content-type")

    @property
    def moved_to(self) -> Url | None:
        return self.url if moved_from(self.redirects) else None

    def checked(self) -> "Response":
        if self.problem:
            raise self.problem
        return self


def moved_from(redirects: Sequence[tuple[Url, int]]) -> list[Url]:
    """The addresses of a chain of redirects, if all of them are permanent."""
    is_permanent = all(status in _PERMANENT_REDIRECTS for _, status in redirects)
    return [url for url, _ in redirects] if is_permanent else []
