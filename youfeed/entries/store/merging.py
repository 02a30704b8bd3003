"""The entries of a feed that is merged into another."""

from collections.abc import Sequence

from youfeed import changes
from youfeed.db.database import Connection
from youfeed.entries.store.deleting import delete


async def merge(
    connection: Connection, feed_id: int, survivor: int, ambiguous: Sequence[int]
) -> None:
    """Those that the survivor has too are deleted. `ambiguous` keys identify nothing."""
    doubles = await connection.fetch(
        """
        WITH kept AS MATERIALIZED (SELECT * FROM entries WHERE feed_id = $2)
        SELECT id FROM entries e WHERE feed_id = $1 AND (
            content_key IN (SELECT content_key FROM kept)
            OR link_key IN (SELECT link_key FROM kept EXCEPT SELECT unnest($3::bigint[]))
            -- Two feeds may number their entries alike, so a guid alone proves nothing here.
            OR (guid_key, title_key) IN (SELECT guid_key, title_key FROM kept)
        )
        """,
        feed_id,
        survivor,
        ambiguous,
    )
    await delete(connection, [row[0] for row in doubles])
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
