"""The change stream.

A serial id would skip rows that commit late. So rows get their numbers only once they are
visible, from one sequencer at a time, and a reader never finds a smaller number later.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from youfeed.db import keyvalue
from youfeed.db.database import Database
from youfeed.entries.store import deleting as entries
from youfeed.errors import UsageError
from youfeed.feeds.store import records as feeds

_PRUNED_AT_ONCE = 2000


class Cursor(NamedTuple):
    """Everything before row `number` has been read, and `offset` ids of that row."""

    number: int = 0
    offset: int = 0


@dataclass
class Page:
    cursor: Cursor
    entries: list[dict[str, Any]] = field(default_factory=list)
    deleted: list[int] = field(default_factory=list)
    feeds: list[dict[str, Any]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.entries) + len(self.deleted) + len(self.feeds)


async def present(db: Database) -> Cursor:
    """Number what has committed, and return the cursor that follows it."""
    if await db.by_key.value("SELECT EXISTS (SELECT FROM changes WHERE number IS NULL)"):
        # Sent as one message: the update sees what the last sequencer did, and a process that
        # freezes cannot be caught holding the lock.
        await db.by_key.execute(
            """
            SELECT pg_advisory_xact_lock(hashtext('youfeed sequencer'));
            UPDATE changes SET number = numbered.number
            FROM (
                SELECT id, nextval('change_numbers') AS number
                FROM (SELECT id FROM changes WHERE number IS NULL ORDER BY id + 0) AS waiting
            ) AS numbered
            WHERE changes.id = numbered.id
            """
        )
    return Cursor(await db.by_key.value("SELECT coalesce(max(number), 0) + 1 FROM changes"))


async def read(db: Database, cursor: Cursor, limit: int) -> Page:
    """A page is short of `limit` only at the end of the stream or where a thing changed twice."""
    if cursor > (end := await present(db)):
        raise UsageError(
            "The cursor is ahead of this database, as after a restore: start again without one."
        )
    page = Page(cursor)
    while len(page) < limit and page.cursor < end:
        await _read_more(db, page, limit - len(page), end)
    page.entries = list({entry["id"]: entry for entry in page.entries}.values())
    page.feeds = list({feed["id"]: feed for feed in page.feeds}.values())
    return page


async def prune(db: Database) -> None:
    """Sweep on through the stream, dropping rows whose entries are all deleted or told of again."""
    start = await keyvalue.get(db, "changes pruned to") or 0
    reached = await db.by_key.value(
        f"""
        WITH swept AS (
            SELECT id, number, kind, ids FROM changes
            WHERE number > $1 AND number < (SELECT max(number) FROM changes)
            ORDER BY number LIMIT {_PRUNED_AT_ONCE}
        ), dropped AS (
            DELETE FROM changes WHERE id = ANY(ARRAY(
                SELECT id FROM swept WHERE kind = 'entries' AND NOT EXISTS (
                    SELECT FROM entries e WHERE e.id = ANY(ids) AND change_id = swept.id
                )
            ))
        )
        SELECT coalesce(max(number), 0) FROM swept
        """,
        start,
    )
    await keyvalue.put(db, "changes pruned to", reached)


async def _read_more(db: Database, page: Page, room: int, end: Cursor) -> None:
    rows = await db.by_key.fetch(
        """
        SELECT changes.id, number, kind, cardinality(ids) AS size, skipped,
               ids[skipped + 1 : skipped + $3] AS ids
        FROM changes, LATERAL (SELECT CASE WHEN number = $1 THEN $2 ELSE 0 END) AS s (skipped)
        WHERE number >= $1 AND number < $4 ORDER BY number LIMIT least($3, 100)
        """,
        *page.cursor,
        room,
        end.number,
    )
    told: dict[str, list[tuple[int, int]]] = {"entries": [], "deleted": [], "feeds": []}
    page.cursor = end
    for row in rows:
        ids = row["ids"][:room]
        told[row["kind"]] += [(subject, row["id"]) for subject in ids]
        offset = row["skipped"] + len(ids)
        is_done = offset >= row["size"]
        page.cursor = Cursor(row["number"] + 1) if is_done else Cursor(row["number"], offset)
        if (room := room - len(ids)) == 0:
            break
    page.deleted += [entry_id for entry_id, _ in told["deleted"]]
    page.entries += await _entries(db, told["entries"]) if told["entries"] else []
    page.feeds += await _feeds(db, [i for i, _ in told["feeds"]]) if told["feeds"] else []


async def _entries(db: Database, told: list[tuple[int, int]]) -> list[dict[str, Any]]:
    """An entry that has changed again is left for its later row."""
    rows = await db.by_key.fetch(
        f"""
        SELECT {entries.PUBLIC_COLUMNS}
        FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY AS told (id, change_id, position)
        JOIN entries e USING (id, change_id) ORDER BY position
        """,
        *zip(*told, strict=True),
    )
    return [dict(row) for row in rows]


async def _feeds(db: Database, ids: list[int]) -> list[dict[str, Any]]:
    rows = await db.by_key.fetch(
        f"""
        SELECT {feeds.PUBLIC_COLUMNS}, old.feed_id AS merged_into, told.id AS told_id
        FROM unnest($1::bigint[]) AS told (id) LEFT JOIN old_ids old USING (id)
        JOIN feed_states f ON f.id = coalesce(old.feed_id, told.id)
        """,
        ids,
    )
    listed = [feeds.public(row) for row in rows]
    for feed in listed:
        feed["id"] = feed.pop("told_id")
    return listed
