"""Every failure that we expect. A message is one sentence: the cause and the way out."""

from datetime import datetime
from enum import StrEnum
from typing import Self


class Cause(StrEnum):
    """Why a fetch gave no feed. The values are public: filters, metrics and problem codes."""

    DNS = "dns"
    CONNECTION = "connection"
    TIMEOUT = "timeout"
    TLS = "tls"
    ADDRESS = "address_refused"
    PROTOCOL = "bad_response"
    REDIRECTS = "bad_redirect"
    TOO_LARGE = "too_large"
    NOT_A_FEED = "not_a_feed"
    NOT_FOUND = "not_found"
    HTTP_ERROR = "http_error"
    GONE = "gone"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    LEGAL = "legal_block"
    CHALLENGE = "challenge"
    THROTTLED = "throttled"
    UNAVAILABLE = "unavailable"
    DISALLOWED = "disallowed"
    ROBOTS_UNAVAILABLE = "robots_unavailable"
    PAUSED = "host_paused"
    HOST_REFUSED = "host_refused"
    OPTED_OUT = "opted_out"
    BUSY = "host_busy"
    BUDGET = "budget_spent"
    INTERNAL = "internal_error"


REFUSALS = frozenset({Cause.UNAUTHORIZED, Cause.FORBIDDEN, Cause.LEGAL, Cause.CHALLENGE})
PAUSES = frozenset({Cause.THROTTLED, Cause.UNAVAILABLE})
HOLDS = frozenset({Cause.PAUSED, Cause.HOST_REFUSED, Cause.OPTED_OUT})
ROBOTS = frozenset({Cause.DISALLOWED, Cause.ROBOTS_UNAVAILABLE})
UNREACHABLE = frozenset({Cause.DNS, Cause.CONNECTION, Cause.TIMEOUT})
HINTS: dict[str, str] = {
    Cause.OPTED_OUT: "`youfeed unblock` with that name lifts it.",
    Cause.HOST_REFUSED: "`youfeed unblock` with that name lifts it.",
    Cause.ROBOTS_UNAVAILABLE: "`youfeed robots --refresh` with that address asks again now.",
}


class YoufeedError(Exception):
    code = "failed"
    retry_at: datetime | None = None
    # A command that helps. It is kept apart for pages, which have buttons instead.
    hint = ""

    @property
    def message(self) -> str:
        return super().__str__()

    def with_hint(self, hint: str) -> Self:
        self.hint = hint
        return self

    def __str__(self) -> str:
        return f"{self.message} {self.hint}" if self.hint else self.message


class UsageError(YoufeedError):
    """A setting, option or argument that cannot be right."""

    code = "bad_request"


class BadUrl(YoufeedError):
    code = "bad_url"

    def __init__(self, given: str, problem: str) -> None:
        super().__init__(f"'{given}' is not a web address: {problem}.")
        self.problem = problem


class NotFound(YoufeedError):
    code = "not_found"


class TooMany(YoufeedError):
    code = "too_many_subscriptions"

    def __init__(self, most: int) -> None:
        super().__init__(f"A user may follow at most {most:,} feeds: unfollow some first.")


class OverLimit(YoufeedError):
    """More of something than a user may have, or ask for at once."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class DatabaseUnavailable(YoufeedError):
    code = "database_unavailable"


class FormatError(YoufeedError):
    """Bytes that are not the kind of document asked for."""

    code = "unreadable"


class LimitExceeded(FormatError):
    code = "limit_exceeded"


class FetchError(YoufeedError):
    """A request that could not be sent, or whose answer is of no use."""

    def __init__(
        self,
        cause: Cause,
        message: str,
        *,
        retry_at: datetime | None = None,
        status: int | None = None,
        host: str | None = None,
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.code = cause.value
        self.retry_at = retry_at
        self.status = status
        # The host that a hold kept us from.
        self.host = host
        # Of the hop that failed, which after a redirect is not the one that was asked for.
        self.origin: str | None = None
        # Whether a site that gave no feed has a sitemap to follow instead.
        self.has_sitemap = False
        self.hint = HINTS.get(cause, "")

    def offering_sitemap(self) -> Self:
        self.has_sitemap = True
        return self.with_hint("`youfeed add --sitemap` does that.")


class Busy(FetchError):
    """The turn is too far off to wait for. Nothing was sent, and it is nobody's error."""

    def __init__(self, obstacle: str, retry_at: datetime) -> None:
        super().__init__(Cause.BUSY, f"{obstacle}: try again later.", retry_at=retry_at)
        self.obstacle = obstacle


class Shortage(StrEnum):
    """What our own side lacks. The values are public: the log and a metric's label."""

    DESCRIPTORS = "descriptors"
    PORTS = "ports"
    MEMORY = "memory"
    RESOLVER = "resolver"
    PROXY = "proxy"


_SHORTAGES = {
    Shortage.DESCRIPTORS: "youfeed is out of file descriptors ({}): raise its limit on open files.",
    Shortage.PORTS: "This machine has no free port ({}): widen net.ipv4.ip_local_port_range.",
    Shortage.MEMORY: "youfeed is out of memory ({}): give it more, or lower YOUFEED_MAX_BODY.",
    Shortage.RESOLVER: "Our resolver does not answer ({}): check this machine's DNS.",
    Shortage.PROXY: "Our proxy failed ({}): check it and YOUFEED_PROXY.",
}


class OurTrouble(FetchError):
    """Our own side lacks something. As with `Busy`, nothing is held against the site."""

    def __init__(self, shortage: Shortage, detail: str) -> None:
        super().__init__(Cause.BUSY, _SHORTAGES[shortage].format(detail))
        self.code = "our_trouble"
        self.shortage = shortage
        # Whether it is unlikely to pass within seconds.
        self.is_lasting = False
