"""One page of a long list, searched for words, with the list's total."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from youfeed.db.database import Arguments, Database, Row
from youfeed.words import fold

T = TypeVar("T")

MOST_WORDS = 10


@dataclass(frozen=True)
class Window:
    """Which part of a list. The default is all of it."""

    search: str = ""
    limit: int | None = None
    offset: int = 0


@dataclass(frozen=True)
class Paged(Generic[T]):
    rows: Sequence[T]
    total: int
    # If not, counting stopped at `total` and there are more.
    is_exact: bool = True


def words_of(search: str) -> list[str]:
    return search.replace("\x00", " ").split()[:MOST_WORDS]


def has_words(text: str, search: str, arguments: Arguments) -> str:
    """SQL for "each word is part of `text`", ignoring case and accents."""
    # As a subquery, a word is folded once and not for each row.
    parts = (
        f"strpos(folded({text}), (SELECT folded({arguments.bind(word, 'text')}))) > 0"
        for word in words_of(search)
    )
    return " AND ".join(parts) or "true"


async def page(
    db: Database,
    rows: str,
    order: str,
    arguments: Arguments,
    window: Window,
    make: Callable[[Row], T],
) -> Paged[T]:
    """`rows` is a query without its order."""
    cut = f"LIMIT ${len(arguments) + 1} OFFSET ${len(arguments) + 2}"
    found = await db.fetch(
        f"{rows} ORDER BY {order} {cut}", *arguments, window.limit, window.offset
    )
    total = window.offset + len(found)
    if len(found) == window.limit or (window.offset and not found):
        total = await db.value(f"SELECT count(*) FROM ({rows}) AS listed", *arguments)
    return Paged(list(map(make, found)), total)


def page_of(rows: Sequence[T], text: Callable[[T], str], window: Window) -> Paged[T]:
    """For a list that is short enough to be read whole."""
    words = words_of(fold(window.search))
    found = [row for row in rows if all(word in fold(text(row)) for word in words)]
    return Paged(found[window.offset :][: window.limit], len(found))
