"""The requests of one job, and the limits that they share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from youfeed.fetch.bodies import Share
from youfeed.fetch.types import Purpose
from youfeed.urls import Url


class PolledFeed(NamedTuple):
    """What the gate needs to know of the feed that a visit is for."""

    id: int
    user_agent: str | None
    has_worked: bool
    failures: int


@dataclass
class Visit:
    """A poll, a discovery, a check or an image look-up."""

    # Seconds that it will wait for a turn before the gate raises `Busy`.
    patience: float = 60
    # A poll comes back later rather than join a long queue.
    can_come_back: bool = False
    in_background: bool = False
    most_requests: int | None = None
    feed: PolledFeed | None = None
    # The reader for whom alone it is made. None for the operator, and for several readers.
    reader: str | None = None
    # It is one of a reader's many at the site, and lets others go first.
    gives_way: bool = False
    # Like `before_hop`, but only if no hold and no remembered failure has ended the hop.
    admit: Callable[[Url], Awaitable[None]] | None = None
    # Called before each hop but those for robots.txt, to stop it by raising.
    before_hop: Callable[[Url], Awaitable[None]] | None = None
    # Asked at the last moment: a frozen worker must not send for a feed that it has lost.
    is_wanted: Callable[[], bool] = lambda: True
    # Keeps the bodies counted against the process's budget until the job is done with them.
    share: Share | None = None
    # What is remembered from before this is set aside: by an operator who asks afresh, and by a
    # feed whose own schedule has come round since.
    recalls_since: datetime | None = None
    # The address that all its requests are for: that of the first, unless it is given.
    for_url: str | None = None

    # Filled in by the gate.
    sent: list[Purpose] = field(default_factory=list)
    crawl_delay: float | None = None
    # The address and status of each redirect of the latest fetch.
    redirects: list[tuple[Url, int]] = field(default_factory=list)
    # Each address that the latest fetch came to.
    hops: list[Url] = field(default_factory=list)
    robots_will_expire: bool = False

    def on_whose_behalf(self, url: str, purpose: str) -> str | None:
        """For the log, so that erasing a private address finds all that it led to."""
        if purpose == Purpose.ROBOTS:
            return None
        self.for_url = self.for_url or url
        return None if url == self.for_url else self.for_url

    def recalls(self, moment: datetime) -> bool:
        return self.recalls_since is None or moment > self.recalls_since

    @property
    def must_finish(self) -> bool:
        """Whether coming back later would mean repeating a request."""
        return self.can_come_back and (self.has_asked_for_content or self.robots_will_expire)

    @property
    def has_asked_for_content(self) -> bool:
        return any(purpose is not Purpose.ROBOTS for purpose in self.sent)
