"""How the protocol spells items, streams and times."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from youfeed.display import printable
from youfeed.errors import UsageError

_ITEM_PREFIX = "tag:google.com,2005:reader/item/"
# Sixteen bare digits are hexadecimal: no entry's id is that long in decimal.
_ITEM = re.compile(
    rf"{re.escape(_ITEM_PREFIX)}([0-9a-fA-F]{{1,16}})|([0-9a-fA-F]{{16}})|(-?[0-9]{{1,20}})"
)
# Whichever user it names, it is the one who signed in.
_STATE = re.compile(r"user/[^/]+/state/(?:com\.google/)?(.+)", re.DOTALL)
# Read You puts the prefix twice before a folder that it has just made.
_LABEL = re.compile(r"(?:user/[^/]+/label/)+(.*)", re.DOTALL)
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


class State(StrEnum):
    READING_LIST = "reading-list"
    READ = "read"
    UNREAD = "kept-unread"
    STARRED = "starred"
    # Such as "broadcast" and "like", which no entry is in.
    OTHER = "other"

    @property
    def id(self) -> str:
        return f"user/-/state/com.google/{self}"


@dataclass(frozen=True)
class Label:
    folder: str

    @property
    def id(self) -> str:
        return f"user/-/label/{self.folder}"


@dataclass(frozen=True)
class FeedStream:
    # Its id or its address.
    feed: int | str

    @property
    def id(self) -> str:
        return f"feed/{self.feed}"


Stream = State | Label | FeedStream


def to_stream(text: str) -> Stream:
    if feed := re.fullmatch(r"feed/(?:([0-9]{1,18})|(.+))", text, re.DOTALL):
        return FeedStream(feed[2] or int(feed[1]))
    if label := _LABEL.fullmatch(text):
        return Label(label[1])
    if state := _STATE.fullmatch(text):
        with suppress(ValueError):
            return State.UNREAD if state[1] in ("unread", "fresh") else State(state[1])
        return State.OTHER
    raise _not_a("stream", text, f"feed/ID, user/-/label/NAME or {State.STARRED.id}")


def to_feed(text: str) -> FeedStream:
    if isinstance(stream := to_stream(text), FeedStream):
        return stream
    raise _not_a("feed", text, "feed/ID or feed/URL")


def to_folder(text: str) -> str:
    if isinstance(stream := to_stream(text), Label):
        return stream.folder
    raise _not_a("label", text, "user/-/label/NAME")


def of_entry(entry_id: int) -> str:
    return f"{_ITEM_PREFIX}{entry_id:016x}"


def to_entry_id(text: str) -> int:
    """A number that no entry can have gives 0, which none has either."""
    if not (item := _ITEM.fullmatch(text.strip())):
        raise _not_a("valid item id", text, f"a decimal number or {of_entry(1)}")
    number = int(item[3]) if item[3] else int(item[1] or item[2], 16)
    return number if 0 < number < 2**63 else 0


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def to_time(number: int) -> datetime:
    """Apps count in seconds, or in a thousandth, millionth or billionth of one. The size tells."""
    per_second = 1
    while number >= 10**11 * per_second:
        per_second *= 1000
    return _EPOCH + number * 10**6 // per_second * _MICROSECOND


def _not_a(kind: str, text: str, example: str) -> UsageError:
    return UsageError(f"'{printable(text[:100])}' is not a {kind}: write {example}.")
