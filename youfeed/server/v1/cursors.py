"""Positions as opaque, URL-safe strings."""

import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime, timedelta

from youfeed.changes import Cursor
from youfeed.feeds.types import Rank
from youfeed.server.problems import Refusal
from youfeed.users import AsOf, Position, StoryOrder, StoryPosition

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
# Two letters for the kind of cursor, and two numbers.
_LAYOUT = struct.Struct(">2sqq")
_BAD = "The cursor is not one that this route gave: send its `next_cursor` unchanged."
_BAD_AS_OF = "That is not a page's `as_of`: send one unchanged."


def of_position(position: Position) -> str:
    return _pack(b"tl", (position.published_at - _EPOCH) // _MICROSECOND, position.id)


def to_position(text: str) -> Position:
    microseconds, entry_id = _unpack(b"tl", text, 2**57, 2**63)
    return Position(_EPOCH + microseconds * _MICROSECOND, entry_id)


def of_as_of(as_of: AsOf) -> str:
    return _pack(b"ao", as_of.number, (as_of.at - _EPOCH) // _MICROSECOND)


def to_as_of(text: str) -> AsOf:
    number, microseconds = _unpack(b"ao", text, 2**62, 2**57, _BAD_AS_OF)
    return AsOf(number, _EPOCH + microseconds * _MICROSECOND)


def of_change(cursor: Cursor) -> str:
    return _pack(b"ch", *cursor)


def to_change(text: str) -> Cursor:
    return Cursor(*_unpack(b"ch", text, 2**62, 2**30))


def of_rank(rank: Rank) -> str:
    return _pack(b"ca", *rank)


def to_rank(text: str) -> Rank:
    return Rank(*_unpack(b"ca", text, 2**31, 2**63))


def of_story_position(position: StoryPosition) -> str:
    """Two cursors in one: the front page as it stood, and the place in it."""
    at = (position.at - _EPOCH) // _MICROSECOND
    kind = b"s" + position.order[0].encode()
    return _pack(kind, at, position.revision) + _pack(kind, position.rank, position.id)


def to_story_position(text: str, order: StoryOrder) -> StoryPosition:
    kind, half = b"s" + order[0].encode(), len(text) // 2
    at, revision = _unpack(kind, text[:half], 2**57, 2**63)
    place = _unpack(kind, text[half:], 2**63, 2**63)
    return StoryPosition(order, _EPOCH + at * _MICROSECOND, revision, *place)


def _pack(kind: bytes, first: int, second: int) -> str:
    return urlsafe_b64encode(_LAYOUT.pack(kind, first, second)).decode()


def _unpack(
    kind: bytes, text: str, first_below: int, second_below: int, refusal: str = _BAD
) -> tuple[int, int]:
    try:
        found, first, second = _LAYOUT.unpack(urlsafe_b64decode(text))
    except (ValueError, struct.error):
        found, first, second = b"", 0, 0
    if found != kind or not (0 <= first < first_below and 0 <= second < second_below):
        raise Refusal(400, "bad_cursor", refusal)
    return first, second
