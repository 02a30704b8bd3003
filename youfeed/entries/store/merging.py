"""The entries of a feed that is merged into another."""

from collections.abc import Sequence

from youfeed import changes
from youfeed.db.database import Connection, Pool
from youfeed.entries.store.deleting import delete


async def doubles(connection: Connection, feed_id: int, survivor: int) -> dict[int, int]:
    """For each entry of the feed that the survivor has too, the survivor's."""
    rows = await connection.fetch(
        """
        WITH both_feeds AS MATERIALIZED (
            SELECT id, feed_id = $2 AS is_kept, strength, key FROM entries,
            LATERAL (VALUES
                (1, ARRAY[content_key, extract(epoch FROM dated_at)::bigint]),
                (2, ARRAY[link_key, CASE WHEN NOT shares_link THEN 0 END]),
                -- Two feeds may number their entries alike, so a guid alone proves nothing here.
                (3, ARRAY[guid_key, title_key]),
                (4, ARRAY[content_key])
            ) AS evidence (strength, key)
            WHERE feed_id IN ($1, $2) AND array_position(key, NULL) IS NULL
        ), paired AS (
            SELECT id, is_kept, strength,
                   min(id) FILTER (WHERE is_kept) OVER (PARTITION BY strength, key) AS kept
            FROM both_feeds
        )
        SELECT DISTINCT ON (id) id, kept FROM paired
        WHERE NOT is_kept AND kept IS NOT NULL ORDER BY id, strength
        """,
        feed_id,
        survivor,
    )
    return {row[0]: row[1] for row in rows}


async def merge(connection: Connection, feed_id: int, survivor: int) -> None:
    """Those that the survivor has too are deleted, and their ids name the survivor's."""
    kept = await doubles(connection, feed_id, survivor)
    await connection.execute(
        """
        INSERT INTO old_entry_ids
        SELECT name, kept FROM unnest($1::bigint[], $2::bigint[]) AS double (id, kept),
            unnest(ARRAY(SELECT id FROM old_entry_ids WHERE entry_id = double.id) || id) AS name
        ON CONFLICT (id) DO UPDATE SET entry_id = excluded.entry_id
        """,
        list(kept),
        list(kept.values()),
    )
    await delete(connection, list(kept))
    await connection.execute(
        """
        WITH moved AS (DELETE FROM takedown_sightings WHERE feed_id = $1 RETURNING *)
        INSERT INTO takedown_sightings
        SELECT page_key, $2, guid_key, title_key, dated_at FROM moved ON CONFLICT DO NOTHING
        """,
        feed_id,
        survivor,
    )
    await connection.execute(
        f"""
        WITH moved AS (
            UPDATE entries SET feed_id = $2, change_id = {changes.NEXT_ID} WHERE feed_id = $1
            RETURNING id, change_id
        ) {changes.recording(changes.Kind.EDITED, "moved")}
        """,
        feed_id,
        survivor,
    )


async def present_ids(db: Pool | Connection, ids: Sequence[int]) -> list[int]:
    """What these ids name today, in their order."""
    rows = await db.fetch(
        """
        SELECT coalesce((SELECT entry_id FROM old_entry_ids WHERE id = asked.id), id)
        FROM unnest($1::bigint[]) AS asked (id)
        """,
        ids,
    )
    return [row[0] for row in rows]
