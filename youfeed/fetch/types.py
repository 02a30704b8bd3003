"""What a job asks of the gate, and what it gets back."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from youfeed.errors import FetchError
from youfeed.fetch.bodies import Share
from youfeed.fetch.rules.responses import PERMANENT_REDIRECTS
from youfeed.model import Feed, Purpose
from youfeed.urls import Url


@dataclass
class Visit:
    """The requests of one job, such as a poll or a discovery, and the limits that they share."""

    # Seconds that it will wait for a turn before the gate raises `Busy`.
    patience: float = 60
    # A poll comes back later rather than join a long queue.
    can_come_back: bool = False
    in_background: bool = False
    most_requests: int | None = None
    feed: Feed | None = None
    # Called before each hop but those for robots.txt, to stop it by raising.
    before_hop: Callable[[Url], Awaitable[None]] | None = None
    # Asked at the last moment: a frozen worker must not send for a feed that it has lost.
    is_wanted: Callable[[], bool] = lambda: True
    # Keeps the bodies counted against the process's budget until the job is done with them.
    share: Share | None = None

    # Filled in by the gate.
    sent: list[Purpose] = field(default_factory=list)
    crawl_delay: float | None = None
    # The address and status of each redirect of the latest fetch.
    redirects: list[tuple[Url, int]] = field(default_factory=list)
    robots_will_expire: bool = False

    @property
    def must_finish(self) -> bool:
        """Whether coming back later would mean repeating a request."""
        return self.can_come_back and (self.has_asked_for_content or self.robots_will_expire)

    @property
    def has_asked_for_content(self) -> bool:
        return any(purpose is not Purpose.ROBOTS for purpose in self.sent)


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
    is_permanent = all(status in PERMANENT_REDIRECTS for _, status in redirects)
    return [url for url, _ in redirects] if is_permanent else []
