"""Positions as opaque, URL-safe strings."""

from datetime import UTC, datetime, timedelta

from youfeed import display
from youfeed.entries.changes import Cursor
from youfeed.feeds import stream
from youfeed.feeds.types import Rank
from youfeed.reading.types import AsOf, Position, StoryOrder, StoryPosition
from youfeed.web.problems import Refusal

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_BAD = "The cursor is not one that this route gave: send its `next_cursor` unchanged."
_BAD_AS_OF = "That is not a page's `as_of`: send one unchanged."


def of_position(position: Position) -> str:
    return display.pack(b"tl", (position.published_at - _EPOCH) // _MICROSECOND, position.id)


def to_position(text: str) -> Position:
    microseconds, entry_id = _unpack(b"tl", text, 2**57, 2**63)
    return Position(_EPOCH + microseconds * _MICROSECOND, entry_id)


def of_as_of(as_of: AsOf) -> str:
    return display.pack(b"ao", as_of.number, (as_of.at - _EPOCH) // _MICROSECOND)


def to_as_of(text: str) -> AsOf:
    number, microseconds = _unpack(b"ao", text, 2**62, 2**57, _BAD_AS_OF)
    return AsOf(number, _EPOCH + microseconds * _MICROSECOND)


def to_change(text: str) -> Cursor:
    return Cursor(*_unpack(stream.CURSOR_KIND, text, 2**62, 2**30))


def of_rank(rank: Rank) -> str:
    return display.pack(b"ca", *rank)


def to_rank(text: str) -> Rank:
    return Rank(*_unpack(b"ca", text, 2**31, 2**63))


def of_story_position(position: StoryPosition) -> str:
    """Two cursors in one: the front page as it stood, and the place in it."""
    at = (position.at - _EPOCH) // _MICROSECOND
    kind = b"s" + position.order[0].encode()
    return display.pack(kind, at, position.revision) + display.pack(
        kind, position.rank, position.id
    )


def to_story_position(text: str, order: StoryOrder) -> StoryPosition:
    kind, half = b"s" + order[0].encode(), len(text) // 2
    at, revision = _unpack(kind, text[:half], 2**57, 2**63)
    place = _unpack(kind, text[half:], 2**63, 2**63)
    return StoryPosition(order, _EPOCH + at * _MICROSECOND, revision, *place)


def of_id(last: int) -> str:
    return display.pack(b"id", 0, last)


def to_id(text: str) -> int:
    return _unpack(b"id", text, 1, 2**63)[1]


def _unpack(
    kind: bytes, text: str, first_below: int, second_below: int, refusal: str = _BAD
) -> tuple[int, int]:
    found, first, second = display.unpack(text)
    if found != kind or not (0 <= first < first_below and 0 <= second < second_below):
        raise Refusal(400, "bad_cursor", refusal)
    return first, second
