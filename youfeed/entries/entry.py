"""An entry: one article in one feed.

A field of `Entry` is a column of `entries`. One that a parsed item has too, under the same name, is
stored from there and counts as an edit when it changes, with no more code.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

from youfeed.db.database import Database
from youfeed.entries.changes import Change
from youfeed.parsing import types as parsed

# An article that is this old when we find it is no news.
BACKLOG_AGE = timedelta(days=2)
# The fingerprint of an entry from its feed's old address. No item has it, so each is read anew.
UNCONFIRMED = 0
# Likewise, of an entry that may now show what its publisher had withheld.
OUTDATED = 1
_EXACT_UP_TO = 1_000_000


@dataclass(frozen=True, slots=True)
class Enclosure:
    """A sound or video file, with its media type and its size in bytes."""

    url: str
    type: str
    length: int | None


@dataclass(frozen=True, slots=True)
class Entry:
    """What a stored entry shows of itself. Each field is a column, and public."""

    id: int
    feed_id: int
    url: str | None
    title: str | None
    summary: str | None
    author: str | None
    image_url: str | None
    published_at: datetime
    first_seen_at: datetime
    story_id: int | None
    edited_at: datetime | None
    # It came with its feed's first read, or was old when we found it.
    backlog: bool
    # Only an old address of its feed served it, and only those who followed that may see it.
    restricted: bool
    categories: tuple[str, ...]
    enclosures: tuple[Enclosure, ...]


_FIELDS = [field.name for field in fields(Entry)]
# Those that are stored as the feed gives them. Its date is not, as it may be missing or wrong.
COPIED_FIELDS = [
    name for name in _FIELDS if name in parsed.CleanEntry.__annotations__ and name != "published_at"
]
# Of `entries e`, for `to_entry`.
COLUMNS = ", ".join(
    "e.audience IS NOT NULL" if name == "restricted" else f"e.{name}" for name in _FIELDS
)


def to_entry(row: Iterable[Any]) -> Entry:
    values = dict(zip(_FIELDS, row, strict=True))
    files = json.loads(values["enclosures"]) if values["enclosures"] else ()
    values["enclosures"] = tuple(Enclosure(*file) for file in files)
    values["categories"] = tuple(values["categories"] or ())
    return Entry(**values)


async def changed_entries(
    db: Database, changes: Sequence[Change], *, once: bool = True
) -> list[Entry]:
    """In the log's order. With `once`, an entry that changed again is left for its later row."""
    if not changes:
        return []
    rows = await db.by_key.fetch(
        f"""
        SELECT {COLUMNS}
        FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY AS told (id, change_id, position)
        JOIN entries e USING (id) WHERE e.change_id = told.change_id OR NOT $3 ORDER BY position
        """,
        [entry_id for change in changes for entry_id in change.ids],
        [change.id for change in changes for _ in change.ids],
        once,
    )
    return [to_entry(row) for row in rows]


async def count(db: Database) -> tuple[int, bool]:
    """The number of entries, and whether it is exact."""
    estimate = await db.value(
        "SELECT reltuples::bigint FROM pg_class WHERE oid = 'entries'::regclass"
    )
    counted = await db.value(
        f"SELECT count(*) FROM (SELECT FROM entries LIMIT {_EXACT_UP_TO + 1}) e"
    )
    return (counted, True) if counted <= _EXACT_UP_TO else (max(estimate, counted), False)
