"""The services' messages as a page shows them, where a button stands in for a command."""

import re

from youfeed.errors import Cause, YoufeedError

_COMMAND = re.compile(r"`([^`]*)`")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)Z")
_CAUSES: dict[str, str] = {
    Cause.DNS: "Name not found",
    Cause.CONNECTION: "No connection",
    Cause.TLS: "Bad certificate or TLS",
    Cause.UNAUTHORIZED: "Credentials wanted (401)",
    Cause.FORBIDDEN: "Forbidden (403)",
    Cause.NOT_FOUND: "Not found (404)",
    Cause.GONE: "Gone (410)",
    Cause.THROTTLED: "Too many requests (429)",
    Cause.LEGAL: "Legal block (451)",
    Cause.UNAVAILABLE: "Unavailable (503)",
    Cause.HTTP_ERROR: "HTTP error",
    Cause.CHALLENGE: "Browser challenge",
    Cause.DISALLOWED: "Disallowed by robots.txt",
    Cause.ROBOTS_UNAVAILABLE: "robots.txt unavailable",
}


def for_a_page(message: object) -> str:
    """Without an error's hint, and with times and any commands set as a page sets them."""
    text = message.message if isinstance(message, YoufeedError) else str(message)
    return _TIME.sub(r"\1 \2 UTC", _COMMAND.sub(r"“\1”", text))


def of_cause(cause: str) -> str:
    """Also of a poll's outcome."""
    return _CAUSES.get(cause) or cause.replace("_", " ").capitalize()
