"""What to make of a WebSub hub's words and deeds."""

import re
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from youfeed.display import printable
from youfeed.entries.rules.identity import Changes
from youfeed.feeds.types import Feed
from youfeed.fetch.types import Response
from youfeed.polling.rules.schedule import Band
from youfeed.units import DAY

_LONGEST_LEASE = 30 * DAY
_RENEWED_AFTER = 0.8
# A silent hub may drop us again unseen, so its lease is renewed after so many of the slowest polls.
_SILENT_POLLS = 24
_QUOTED = 200


class Lease(NamedTuple):
    seconds: float
    renewed_after: float
    # How often in a row the hub has granted next to nothing.
    strikes: int


def lease(granted: str, requests: int, band: Band, *, is_silent: bool) -> Lease:
    """`requests` counts those since the hub last granted a lease of some use."""
    seconds = min(int(granted), _LONGEST_LEASE) if re.fullmatch(r"[0-9]{1,12}", granted) else DAY
    # A hub that grants only seconds is asked ever less often, as after failures.
    strikes = requests if seconds < band.shortest else 0
    renewal = max(seconds * _RENEWED_AFTER, min(2 ** min(strikes, 20) / 2, band.shortest))
    if is_silent:
        renewal = min(renewal, _SILENT_POLLS * band.longest)
    return Lease(seconds, renewal, strikes)


def is_same_topic(ours: str, theirs: str) -> bool:
    """Google's hub escapes what is not ASCII, and PuSHPress adds a missing last slash."""
    return _plain(ours) == _plain(theirs)


def is_trusted(feed: Feed, now: datetime) -> bool:
    return feed.pushed_until is not None and feed.pushed_until > now


def has_missed(feed: Feed, found: Changes | None, now: datetime) -> bool:
    """Whether a poll has found entries that the hub should have pushed."""
    return is_trusted(feed, now) and bool(found and found.new)


def complaint(response: Response, secrets: tuple[str, ...]) -> str:
    """What to tell the operator of a hub's answer for as long as no challenge comes."""
    said = f"The hub {response.url} answered {response.status}"
    if 200 <= response.status < 300:
        return f"{said}, but its challenge has not come: it must reach YOUFEED_PUBLIC_URL."
    if not (response.content_type or "").startswith("text/plain") or not response.body.strip():
        return str(response.problem or f"{said}, and did not take the subscription.")
    words = " ".join(response.body.decode(errors="replace").split())
    for secret in filter(None, secrets):
        words = words.replace(secret, "***")
    return printable(f"{said}: {words[:_QUOTED].rstrip('.')}.")


def _plain(topic: str) -> bytes:
    return unquote_to_bytes(topic.encode(errors="replace")).removesuffix(b"/")
