"""What is remembered of a failed request, and how it is told again."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

from youfeed.display import duration
from youfeed.errors import HOLDS, PAUSES, Cause, FetchError
from youfeed.fetch.types import Purpose
from youfeed.units import FOREVER

REMEMBERED = timedelta(minutes=10)
# These say nothing of an address: a hold has its own end, and the rest is decided on our side.
INTERRUPTIONS = frozenset({*HOLDS, *PAUSES, Cause.BUSY})

_IN_WORDS = {
    Cause.BUSY: "is not due to be read again",
    Cause.CHALLENGE: "answered with a browser challenge",
    Cause.NOT_A_FEED: "was not a feed",
    Cause.TIMEOUT: "did not answer in time",
    Cause.TOO_LARGE: "was too large",
    Cause.DISALLOWED: "led to an address that robots.txt forbids",
    Cause.REDIRECTS: "redirected where we cannot follow",
}


class Memory(NamedTuple):
    """When an answer was had, and until when it is given again without asking."""

    at: datetime
    until: datetime

    @classmethod
    def from_stored(cls, stored: list[str]) -> "Memory":
        return cls(*map(datetime.fromisoformat, stored))

    def as_stored(self) -> list[str]:
        return [moment.isoformat() for moment in self]

    def in_seconds(self, now: datetime) -> dict[str, int]:
        """The public fields of an answer from memory."""
        fields = {"age": max(int((now - self.at).total_seconds()), 0)}
        if self.until != FOREVER:
            fields["retry_after"] = max(math.ceil((self.until - now).total_seconds()), 1)
        return fields

    def in_words(self, now: datetime) -> str:
        seconds = self.in_seconds(now)
        outlook = "only an operator can have the site asked again"
        if wait := seconds.get("retry_after"):
            outlook = f"asking again will help in {duration(wait)}"
        return f"This answer is remembered from {duration(seconds['age'])} ago: {outlook}."


class PastFailure(NamedTuple):
    """It holds no address and no message, as the address may be a private one."""

    cause: Cause
    status: int | None
    at: datetime
    until: datetime

    @classmethod
    def of(cls, error: FetchError, now: datetime) -> "PastFailure":
        return cls(error.cause, error.status, now, now + REMEMBERED)

    def bears_on(self, purpose: Purpose) -> bool:
        """What is no feed may still be a sound page or a sitemap."""
        return self.cause is not Cause.NOT_A_FEED or purpose in (Purpose.FEED, Purpose.DISCOVERY)

    @property
    def in_words(self) -> str:
        if self.cause in _IN_WORDS:
            return _IN_WORDS[self.cause]
        what = f"answered {self.status}" if (self.status or 0) >= 400 else "failed"
        return f"{what} ({self.cause.replace('_', ' ')})"


class Remembered(FetchError):
    """A failure that is told from memory. Nothing was sent."""

    def __init__(self, what: str, past: PastFailure, now: datetime) -> None:
        self.past = past
        self.memory = Memory(past.at, past.until)
        message = f"{what.rstrip('.')}. {self.memory.in_words(now)}"
        super().__init__(past.cause, message, retry_at=past.until, status=past.status)
