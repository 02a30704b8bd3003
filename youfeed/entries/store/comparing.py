"""The stored entries that a document is compared with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from youfeed.db.database import Database, Row
from youfeed.entries.rules.identity import Keys, Stored

_COLUMNS = """
    e.id, e.fingerprint, e.guid_key, e.link_key, e.title_key, e.text_key, e.dated_at,
    e.content_key, e.published_at, e.first_seen_at, e.missing_since IS NULL, e.part
"""


class Listing(NamedTuple):
    """The entries that the feed's last document listed."""

    revision: int
    ambiguous: list[int]
    entries: list[Stored]


class Search(NamedTuple):
    feed_id: int
    # Values to look for, by the name of their column.
    keys: Mapping[str, Sequence[int]]


async def listings(db: Database, feed_ids: list[int]) -> list[Listing]:
    rows = await db.by_key.fetch(
        f"""
        SELECT id, revision, ambiguous, ARRAY(
            SELECT ROW({_COLUMNS}) FROM entries e WHERE feed_id = feeds.id AND missing_since IS NULL
        )
        FROM feeds WHERE id = ANY($1)
        """,
        feed_ids,
    )
    found = {row[0]: Listing(row[1], row[2], list(map(_stored, row[3]))) for row in rows}
    return [found.get(feed_id, Listing(0, [], [])) for feed_id in feed_ids]


async def departed(db: Database, searches: list[Search]) -> list[list[Stored]]:
    """Entries that have left their feed, and may be coming back."""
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
                WHERE {column} = key AND feed_id + 0 = feed AND missing_since IS NOT NULL OFFSET 0
            ) AS e
            """
        )
    found: dict[int, dict[int, Stored]] = {search.feed_id: {} for search in searches}
    for row in await db.by_key.fetch(" UNION ALL ".join(branches), *arguments):
        found[row["feed_id"]][row["id"]] = _stored(row)
    return [list(found[search.feed_id].values()) for search in searches]


def _stored(row: Row) -> Stored:
    return Stored(row[0], row[1], Keys(*row[2:7]), *row[7:12])
