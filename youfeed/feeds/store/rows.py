"""Finding a feed by its id or address, present or past. Columns are named like its fields."""

import json
from collections.abc import Sequence
from dataclasses import fields
from typing import TypeVar

from youfeed.db.database import Connection, Database, Pool, Row
from youfeed.display import printable
from youfeed.errors import BadUrl, Cause, NotFound
from youfeed.feeds.types import Description, Feed, Health, Move, Pace, PollState, State
from youfeed.fetch.types import Validators
from youfeed.formats.links import feed_address
from youfeed.formats.types import Hints, Kind
from youfeed.urls import Url, readings, redact

T = TypeVar("T")

# The id of the feed at the address `{url}`.
FEED_AT = """coalesce(
    (SELECT id FROM feeds WHERE feeds.url = {url}),
    (SELECT feed_id FROM old_urls WHERE old_urls.url = {url})
)"""
# Of a row of `feeds`.
IS_OPERATORS = "(listed OR admin_follows)"
READER = f"""CASE WHEN followers = 1 AND NOT {IS_OPERATORS} THEN
    (SELECT user_id FROM subscriptions s WHERE s.feed_id = feeds.id LIMIT 1)
END"""
_PARTS = (Feed, Description, Hints, PollState, Health, Validators, Pace, Move)
_COLUMNS: dict[type, list[str]] = {
    part: [f.name for f in fields(part) if f.type not in _PARTS] for part in _PARTS
}
_SELECT = f"""
    SELECT {", ".join(column for columns in _COLUMNS.values() for column in columns)}
    FROM feeds JOIN poll_states ON feed_id = id,
    LATERAL (SELECT {IS_OPERATORS} AS is_operators, {READER} AS reader) AS whose
"""


async def by_url(db: Database, url: Url) -> Feed | None:
    return await _one(db, FEED_AT.format(url="$1"), feed_address(url).full)


async def by_id(db: Database, feed_id: int) -> Feed | None:
    return await _one(db, "coalesce((SELECT feed_id FROM old_ids WHERE id = $1), $1)", feed_id)


async def by_ids(db: Pool | Connection, ids: Sequence[int]) -> list[Feed]:
    """By their present ids alone."""
    return [_to_feed(row) for row in await db.fetch(f"{_SELECT} WHERE id = ANY($1)", ids)]


async def resolve(db: Database, name: str) -> Feed:
    """A feed by its id or address, present or past."""
    if name.isascii() and name.isdigit():
        if len(name) < 19 and (feed := await by_id(db, int(name))):
            return feed
    else:
        try:
            urls = readings(name)
        except BadUrl:
            urls = []
        for url in urls:
            if feed := await by_url(db, url):
                return feed
    given = printable(redact(name)[:200])
    raise NotFound(f"There is no feed '{given}'.").with_hint(
        "`youfeed feeds` lists their ids and addresses."
    )


async def lock(connection: Connection, ids: Sequence[int]) -> dict[int, int]:
    """Lock feeds until the transaction ends, and return the present id of each that exists.

    Whoever changes a feed begins here, and so cannot write to one that is being merged away.
    """
    present: dict[int, int] = {}
    locked: set[int] = set()
    while True:
        rows = await connection.fetch(
            """
            SELECT id, coalesce((SELECT feed_id FROM old_ids WHERE old_ids.id = asked.id), id)
            FROM unnest($1::bigint[]) AS asked (id)
            """,
            ids,
        )
        before, present = present, {row[0]: row[1] for row in rows}
        if present != before:
            rows = await connection.fetch(
                """
                SELECT feed_id FROM poll_states WHERE feed_id = ANY($1)
                ORDER BY feed_id FOR NO KEY UPDATE
                """,
                list(present.values()),
            )
            locked = {row[0] for row in rows}
        if present == before or locked.issuperset(present.values()):
            return {asked: found for asked, found in present.items() if found in locked}


async def lock_one(connection: Connection, feed_id: int) -> int:
    if not (present := await lock(connection, [feed_id])):
        raise NotFound(f"There is no feed {feed_id}.")
    return present[feed_id]


async def _one(db: Database, feed_id: str, key: object) -> Feed | None:
    row = await db.row(f"{_SELECT} WHERE id = {feed_id}", key)
    return _to_feed(row) if row else None


def _to_feed(row: Row) -> Feed:
    values = dict(row.items())
    values.update(
        kind=Kind(row["kind"]),
        state=State(row["state"]),
        cause=row["cause"] and Cause(row["cause"]),
        ambiguous=tuple(row["ambiguous"]),
        skip_hours=tuple(row["skip_hours"]),
        by_hour=tuple(row["by_hour"] or ()),
        intake=tuple(map(tuple, row["intake"] or ())),
        skip_days=tuple(row["skip_days"]),
        parts=row["parts"] and json.loads(row["parts"]),
    )

    def build(part: type[T], *nested: object) -> T:
        return part(*map(values.get, _COLUMNS[part]), *nested)

    poll = build(PollState, build(Health), build(Validators), build(Pace), build(Move))
    return build(Feed, build(Description, build(Hints)), poll)
