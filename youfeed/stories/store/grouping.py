"""What the grouper reads and writes."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from youfeed import changes
from youfeed.changes import Kind
from youfeed.db.database import Connection, Database, Pool, Row
from youfeed.hashing import digest
from youfeed.stories.rules.sites import site_of
from youfeed.stories.types import Grouping, Headline

_LOADED_AT_ONCE = 500

# The same link in another feed is the same article, unless its feed gives that link to several.
_HEADLINES = """
    SELECT e.id, e.url, f.host, e.title, e.summary, e.published_at, e.first_seen_at, ARRAY(
        SELECT ROW(copy.id, copy.story_id) FROM entries copy
        WHERE copy.link_key = e.link_key AND copy.feed_id <> e.feed_id
          AND copy.shares_link = false AND NOT e.shares_link
          AND abs(extract(epoch FROM copy.published_at - e.published_at)) <= 36 * 3600
        ORDER BY copy.id + 0 LIMIT 20
    ) AS copies
    FROM unnest($1::bigint[]) WITH ORDINALITY AS added (id, position)
    JOIN entries e USING (id) JOIN feeds f ON f.id = e.feed_id
    WHERE e.story_id IS NULL AND e.published_at >= e.first_seen_at - interval '7 days'
    ORDER BY position FOR NO KEY UPDATE OF e
"""
_ASSIGN = f"""
    WITH grouped AS (
        UPDATE entries e SET story_id = given.story_id, site_key = given.site_key,
            grouped_in = $4, change_id = {changes.NEXT_ID}
        FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) AS given (id, story_id, site_key)
        WHERE e.id = given.id RETURNING e.id, change_id
    ) {changes.recording(Kind.GROUPED, "grouped")}
"""
_MERGE = f"""
    WITH merged AS (
        SELECT * FROM unnest($1::bigint[], $2::bigint[]) AS merged (old_id, story_id)
    ), moved AS (
        UPDATE entries e SET story_id = merged.story_id, change_id = {changes.NEXT_ID}
        FROM merged WHERE e.story_id = old_id RETURNING e.id, change_id, old_id
    ), earlier AS (
        UPDATE story_merges m SET story_id = merged.story_id
        FROM merged WHERE m.story_id = merged.old_id
    ), remembered AS (
        INSERT INTO story_merges
        SELECT old_id, story_id, $3, ARRAY(SELECT id FROM moved WHERE old_id = merged.old_id)
        FROM merged
    ) {changes.recording(Kind.GROUPED, "moved")}
"""
_KEEP = """
    WITH given AS (
        SELECT * FROM unnest($1::bigint[], $2::bytea[]) AS given (id, profile)
    ), closed AS (
        DELETE FROM open_stories WHERE id = ANY(ARRAY(SELECT id FROM given WHERE profile IS NULL))
    ), advanced AS (
        UPDATE grouper SET revision = $3, next_story_id = $4
    )
    INSERT INTO open_stories SELECT * FROM given WHERE profile IS NOT NULL
    ON CONFLICT (id) DO UPDATE SET profile = excluded.profile
"""


class State(NamedTuple):
    # Raised by every batch, so that a process can tell whether its grouper is out of date.
    revision: int
    next_story_id: int


async def state(db: Pool | Connection) -> State:
    [row] = await db.fetch("SELECT revision, next_story_id FROM grouper")
    return State(*row)


async def open_stories(db: Database) -> AsyncIterator[tuple[int, bytes]]:
    last = 0
    while rows := await db.by_key.fetch(
        f"SELECT id, profile FROM open_stories WHERE id > $1 ORDER BY id LIMIT {_LOADED_AT_ONCE}",
        last,
    ):
        for last, profile in rows:
            yield last, profile


async def headlines(connection: Connection, entry_ids: Sequence[int]) -> list[Headline]:
    """Those of the entries that are to be grouped, which stay locked until the commit."""
    return list(map(_headline, await connection.fetch(_HEADLINES, entry_ids)))


async def save(
    connection: Connection, grouped: Sequence[Headline], grouping: Grouping, new: State
) -> None:
    if merges := grouping.merges:
        await connection.execute(_MERGE, list(merges), list(merges.values()), new.revision)
    rows = [(one.entry_id, grouping.stories[one.entry_id], digest(one.site)) for one in grouped]
    await connection.execute(_ASSIGN, *zip(*rows, strict=True), new.revision)
    await connection.execute(_KEEP, list(grouping.profiles), list(grouping.profiles.values()), *new)


def _headline(row: Row) -> Headline:
    entry_id, url, host, title, summary, published_at, found_at, copies = row
    site = site_of(url, host)
    return Headline(
        entry_id, site, title or "", summary or "", published_at, found_at, dict(copies)
    )
