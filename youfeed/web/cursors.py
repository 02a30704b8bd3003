"""Positions as opaque, URL-safe strings. No text is a list's start, and no position its end."""

from datetime import UTC, datetime, timedelta

from youfeed import display
from youfeed.entries.changes import Cursor
from youfeed.feeds import stream
from youfeed.feeds.types import Rank
from youfeed.reading.shares import ENOUGH_SITES
from youfeed.reading.types import AsOf, Held, Position, StoryFold, StoryOrder, StoryPosition
from youfeed.web.problems import Refusal

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_PART = len(display.pack(b"", 0, 0))
_BAD = "The cursor is not one that this route gave: send its `next_cursor` unchanged."
_BAD_AS_OF = "That is not a page's `as_of`: send one unchanged."


def of_position(position: Position | None) -> str | None:
    return (
        display.pack(b"tl", microseconds(position.published_at), position.id) if position else None
    )


def to_position(text: str) -> Position | None:
    if not text:
        return None
    at, entry_id = _unpack(b"tl", text, 2**57, 2**63)
    return Position(moment(at), entry_id)


def of_as_of(as_of: AsOf) -> str:
    return display.pack(b"ao", as_of.number, microseconds(as_of.at))


def to_as_of(text: str) -> AsOf:
    number, at = _unpack(b"ao", text, 2**62, 2**57, _BAD_AS_OF)
    return AsOf(number, moment(at))


def to_change(text: str) -> Cursor:
    return Cursor(*_unpack(stream.CURSOR_KIND, text, 2**62, 2**30))


def of_rank(rank: Rank | None) -> str | None:
    return rank and display.pack(b"cb" if rank.is_ailing else b"ca", rank.followers, rank.id)


def to_rank(text: str) -> Rank | None:
    is_ailing = display.unpack(text)[0] == b"cb"
    kind = b"cb" if is_ailing else b"ca"
    return Rank(*_unpack(kind, text, 2**31, 2**63), is_ailing) if text else None


def of_story_position(position: StoryPosition | None) -> str | None:
    """Cursors in a row: the page as it stood, the place in it, and two for each held site."""
    if not position:
        return None
    kind = _story_kind(position.order, position.fold)
    page = display.pack(kind, microseconds(position.at), position.revision)
    held = (
        display.pack(kind, *divmod(site + 2**63, 2**32)) + display.pack(kind, rank, story)
        for site, rank, story in position.held
    )
    return page + display.pack(kind, position.rank, position.id) + "".join(held)


def to_story_position(
    text: str, order: StoryOrder, fold: StoryFold | None = None
) -> StoryPosition | None:
    if not text:
        return None
    if len(text) % (2 * _PART) or len(text) > 2 * _PART * (1 + 2 * ENOUGH_SITES):
        raise Refusal(400, "bad_cursor", _BAD)
    kind = _story_kind(order, fold)
    page, place, *rest = (text[at : at + _PART] for at in range(0, len(text), _PART))
    at, revision = _unpack(kind, page, 2**57, 2**63)
    rank, story = _unpack(kind, place, 2**63, 2**63)
    held = []
    for site, own_place in zip(rest[::2], rest[1::2], strict=True):
        high, low = _unpack(kind, site, 2**32, 2**32)
        held.append(Held(high * 2**32 + low - 2**63, *_unpack(kind, own_place, 2**63, 2**63)))
    return StoryPosition(order, moment(at), revision, rank, story, fold, tuple(held))


def _story_kind(order: StoryOrder, fold: StoryFold | None) -> bytes:
    return (b"S" if fold else b"s") + order[0].encode()


def of_id(last: int) -> str:
    return display.pack(b"id", 0, last)


def to_id(text: str) -> int:
    return _unpack(b"id", text, 1, 2**63)[1]


def microseconds(at: datetime) -> int:
    return (at - _EPOCH) // _MICROSECOND


def moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def _unpack(
    kind: bytes, text: str, first_below: int, second_below: int, refusal: str = _BAD
) -> tuple[int, int]:
    found, first, second = display.unpack(text)
    if found != kind or not (0 <= first < first_below and 0 <= second < second_below):
        raise Refusal(400, "bad_cursor", refusal)
    return first, second
