"""The services' messages as a page shows them, where a button stands in for a command."""

import re

from youfeed.errors import Cause

_FOR_A_PAGE = [
    (re.compile(pattern), instead)
    for pattern, instead in (
        (r"; `youfeed unblock \S+` lifts that", ""),
        (r"run `youfeed unblock (\S+)`", r"unblock \1"),
        (r"runs `youfeed resume`", "resumes it"),
        (r"run `youfeed move`", "move it there"),
        (r"`youfeed move` can give it", "move it to"),
        (r", which `youfeed add --sitemap` can follow", ", which can be followed"),
        (r" with `youfeed takedown URL`", " with a takedown"),
        (r": `youfeed (?:feeds|add|keys|takedown|webhooks|robots)\b[^`]*`[^.]*", ""),
        # What is left, such as starting a worker, can only be done in a terminal.
        (r"`([^`]*)`", r"“\1”"),
        (r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)Z", r"\1 \2 UTC"),
    )
]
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
    text = str(message)
    for pattern, instead in _FOR_A_PAGE:
        text = pattern.sub(instead, text)
    return text


def of_cause(cause: str) -> str:
    """Also of a poll's outcome."""
    return _CAUSES.get(cause) or cause.replace("_", " ").capitalize()
