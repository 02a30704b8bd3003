"""What the grouper reads and writes."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from youfeed import changes
from youfeed.changes import Circle, Kind
from youfeed.db.database import Connection, Database, Pool, Row
from youfeed.hashing import digest
from youfeed.stories.rules.sites import site_of
from youfeed.stories.types import Grouping, Headline

_LOADED_AT_ONCE = 500

_HEADLINES = f"""
    SELECT e.id, e.url, f.host, e.title, e.summary, e.published_at, e.first_seen_at,
           {changes.CIRCLE}
    FROM unnest($1::bigint[]) WITH ORDINALITY AS added (id, position)
    JOIN entries e USING (id) JOIN feeds f ON f.id = e.feed_id
    WHERE (e.story_id IS NULL OR e.circle > {changes.CIRCLE})
      AND e.published_at >= e.first_seen_at - interval '7 days'
    ORDER BY position FOR NO KEY UPDATE OF e
"""
# An entry that is grouped again keeps its revision, or it would drop out of a list being paged.
_ASSIGN = f"""
    WITH grouped AS (
        UPDATE entries e SET story_id = given.story_id, site_key = given.site_key,
            circle = least(given.circle, {Circle.PRIVATE}),
            grouped_in = coalesce(grouped_in, $5), change_id = {changes.NEXT_ID}
        FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[])
            AS given (id, story_id, site_key, circle)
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
        SELECT * FROM unnest($1::bigint[], $2::bytea[], $3::bigint[]) AS given (id, profile, circle)
    ), closed AS (
        DELETE FROM open_stories WHERE id = ANY(ARRAY(SELECT id FROM given WHERE profile IS NULL))
    ), advanced AS (
        UPDATE grouper SET revision = $4, next_story_id = $5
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


async def open_stories(db: Database) -> AsyncIterator[tuple[int, int, bytes]]:
    sql = "SELECT id, circle, profile FROM open_stories WHERE id > $1 ORDER BY id LIMIT $2"
    last = 0
    while rows := await db.by_key.fetch(sql, last, _LOADED_AT_ONCE):
        for last, circle, profile in rows:
            yield last, circle, profile


async def headlines(connection: Connection, entry_ids: Sequence[int]) -> list[Headline]:
    """Those of the entries that are to be grouped, which stay locked until the commit."""
    return list(map(_headline, await connection.fetch(_HEADLINES, entry_ids)))


async def save(
    connection: Connection, grouped: Sequence[Headline], grouping: Grouping, new: State
) -> None:
    if merges := grouping.merges:
        await connection.execute(_MERGE, list(merges), list(merges.values()), new.revision)
    rows = [
        (one.entry_id, grouping.stories[one.entry_id], digest(one.site), one.circle)
        for one in grouped
    ]
    await connection.execute(_ASSIGN, *zip(*rows, strict=True), new.revision)
    kept = [one or (None, None) for one in grouping.profiles.values()]
    circles, profiles = [circle for circle, _ in kept], [profile for _, profile in kept]
    await connection.execute(_KEEP, list(grouping.profiles), profiles, circles, *new)


def _headline(row: Row) -> Headline:
    entry_id, url, host, title, summary, published_at, found_at, circle = row
    site, voice = site_of(url, host), site_of(None, host)
    return Headline(
        entry_id, site, title or "", summary or "", published_at, found_at, voice, circle
    )
