"""Reading entries."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

from youfeed.changes import Change
from youfeed.db.database import Database
from youfeed.entries.types import Enclosure, Entry

# Of `entries e`, for `to_entry`.
COLUMNS = ", ".join(
    "e.audience IS NOT NULL" if f.name == "restricted" else f"e.{f.name}" for f in fields(Entry)
)
_EXACT_UP_TO = 1_000_000


def to_entry(row: Iterable[Any]) -> Entry:
    values = list(row)
    categories, enclosures = values[-2:]
    values[-2:] = (
        tuple(categories or ()),
        tuple(Enclosure(*file) for file in json.loads(enclosures)) if enclosures else (),
    )
    return Entry(*values)


async def told_of(db: Database, changes: Sequence[Change], *, once: bool = True) -> list[Entry]:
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
