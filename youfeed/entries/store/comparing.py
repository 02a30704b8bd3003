"""The stored entries that a document is compared with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from youfeed.db.database import Database, Row
from youfeed.entries.rules.identity import Keys, Stored

_COLUMNS = """
    e.id, e.fingerprint, e.guid_key, e.link_key, e.title_key, e.text_key, e.dated_at,
    e.content_key, e.published_at, e.first_seen_at, e.missing_since IS NULL, e.part,
    e.details_key
"""


class Search(NamedTuple):
    feed_id: int
    # Values to look for, by the name of their column.
    keys: Mapping[str, Sequence[int]]


async def listed(db: Database, feed_ids: list[int]) -> list[list[Stored]]:
    """For each feed, the entries that its last document listed."""
    rows = await db.by_key.fetch(
        f"""
        SELECT ARRAY(
            SELECT ROW({_COLUMNS}) FROM entries e WHERE feed_id = feed AND missing_since IS NULL
        )
        FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (feed, position) ORDER BY position
        """,
        feed_ids,
    )
    return [list(map(_stored, row[0])) for row in rows]


async def departed(db: Database, searches: list[Search]) -> list[list[Stored]]:
    """Entries that have left their feed, and may be coming back. A restricted one cannot."""
    branches = []
    arguments: list[list[int]] = []
    for position, column in enumerate(("guid_key", "link_key", "title_key"), 1):
        wanted = [(search.feed_id, key) for search in searches for key in search.keys[column]]
        arguments += [[feed_id for feed_id, _ in wanted], [key for _, key in wanted]]
        # "+ 0" keeps the planner from walking through all of a feed's entries.
        branches.append(
            f"""
            SELECT {_COLUMNS}, e.feed_id
            FROM unnest(${2 * position - 1}::bigint[], ${2 * position}::bigint[]) AS w (feed, key),
            LATERAL (
                SELECT * FROM entries
                WHERE {column} = key AND feed_id + 0 = feed AND missing_since IS NOT NULL
                  AND audience IS NULL OFFSET 0
            ) AS e
            """
        )
    found: dict[int, dict[int, Stored]] = {search.feed_id: {} for search in searches}
    for row in await db.by_key.fetch(" UNION ALL ".join(branches), *arguments):
        found[row["feed_id"]][row["id"]] = _stored(row)
    return [list(found[search.feed_id].values()) for search in searches]


async def with_wording(db: Database, entries: list[Stored], ids: list[int]) -> list[Stored]:
    """The entries, of which those in `ids` get their link and excerpt."""
    rows = await db.by_key.fetch("SELECT id, url, summary FROM entries WHERE id = ANY($1)", ids)
    wording = {row["id"]: {"url": row["url"], "summary": row["summary"]} for row in rows}
    return [entry._replace(**wording.get(entry.id, {})) for entry in entries]


def _stored(row: Row) -> Stored:
    return Stored(row[0], row[1], Keys(*row[2:7]), *row[7:13])
