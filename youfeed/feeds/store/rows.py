"""Between a `Feed` and its row. Columns are named like the fields of the feed and of its parts."""

import json
from dataclasses import fields
from typing import Any

from youfeed.db.database import Row
from youfeed.errors import Cause
from youfeed.formats.types import Hints, Kind
from youfeed.model import Feed, Health, Move, Pace, State, Validators

_PARTS = {"health": Health, "validators": Validators, "pace": Pace, "hints": Hints, "move": Move}
_PART_COLUMNS = {name: [f.name for f in fields(part)] for name, part in _PARTS.items()}
_OWN_COLUMNS = [f.name for f in fields(Feed) if f.name not in _PARTS]
_ALL_COLUMNS = [*_OWN_COLUMNS, *(c for columns in _PART_COLUMNS.values() for c in columns)]
# These belong to operators, followers and hubs: a poll reads them, and never writes them back.
_NOT_THE_POLLS = ("id", "url", "kind", "followers", "own_interval", "user_agent", "pushed_until")

FEED_COLUMNS = ", ".join(f"feeds.{column}" for column in _ALL_COLUMNS)
POLL_COLUMNS = [column for column in _ALL_COLUMNS if column not in (*_NOT_THE_POLLS, "lease")]


def to_feed(row: Row) -> Feed:
    values = dict(row.items())
    values.update(
        kind=Kind(row["kind"]),
        state=State(row["state"]),
        cause=row["cause"] and Cause(row["cause"]),
        skip_hours=tuple(row["skip_hours"]),
        skip_days=tuple(row["skip_days"]),
        parts=row["parts"] and json.loads(row["parts"]),
    )
    parts = {name: _PARTS[name](*map(values.get, cs)) for name, cs in _PART_COLUMNS.items()}
    return Feed(**{column: values[column] for column in _OWN_COLUMNS}, **parts)


def from_feed(feed: Feed) -> dict[str, Any]:
    """The columns that are not null."""
    values = [(column, getattr(feed, column)) for column in _OWN_COLUMNS]
    for name, columns in _PART_COLUMNS.items():
        part = getattr(feed, name)
        values += [(column, getattr(part, column)) for column in columns]
    return {column: value for column, value in values if value is not None}
