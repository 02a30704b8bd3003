"""Articles that are kept out of every feed."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from youfeed.db.connector import Connection
from youfeed.db.database import Database
from youfeed.entries.identity import Fresh
from youfeed.entries.retention import delete
from youfeed.parsing import links

_LONGEST_WAIT = 10


@dataclass(frozen=True, slots=True)
class Takedown:
    url: str
    created_at: datetime


async def take_down(db: Database, url: str) -> int:
    """Returns the number of entries deleted."""
    key = links.page_key(url)
    await db.execute("INSERT INTO takedowns VALUES ($1, $2) ON CONFLICT DO NOTHING", key, url)
    await _wait_for_writers(db)
    ids = await copies_of(db, url)

    async def remove(connection: Connection) -> None:
        await connection.execute(
            """
            INSERT INTO takedown_sightings
            SELECT page_key, feed_id, guid_key, title_key, dated_at FROM takedowns, entries
            WHERE page_key = $1 AND id = ANY($2) ON CONFLICT DO NOTHING
            """,
            key,
            ids,
        )
        await delete(connection, ids)

    await db.transaction(remove)
    return len(ids)


async def copies_of(db: Database, url: str) -> list[int]:
    """The entries that link to an article, in any spelling."""
    key = links.page_key(url)
    # No index serves every spelling, and takedowns are too rare to make each poll feed one.
    rows = await db.fetch(
        "SELECT id, url FROM entries WHERE url ILIKE $1 OR strpos(url, '%') > 0 AND url ILIKE $2",
        f"%{links.telling_part(url)}%",
        f"%{links.telling_part('https://' + links.page(url).partition('/')[0])}%",
    )
    return await asyncio.to_thread(lambda: [i for i, link in rows if links.page_key(link) == key])


async def lift_takedown(connection: Connection, url: str) -> list[int] | None:
    """Returns the feeds that have listed the article, or None if it was not taken down."""
    feed_ids: list[int] | None = await connection.fetchval(
        """
        DELETE FROM takedowns t WHERE page_key = $1
        RETURNING ARRAY(SELECT feed_id FROM takedown_sightings WHERE page_key = t.page_key)
        """,
        links.page_key(url),
    )
    return feed_ids


async def takedowns(db: Database) -> list[Takedown]:
    rows = await db.fetch("SELECT url, created_at FROM takedowns ORDER BY created_at")
    return [Takedown(*row) for row in rows]


async def allowed(db: Database, feeds: list[tuple[int, Sequence[Fresh]]]) -> list[list[Fresh]]:
    """Of each feed's items, those that have not been taken down."""
    # Few feeds ever meet a takedown, and this question is far smaller than the full one.
    if not await db.by_key.value(
        """
        SELECT EXISTS (SELECT FROM takedowns WHERE page_key = ANY($1))
            OR EXISTS (SELECT FROM takedown_sightings WHERE feed_id = ANY($2))
        """,
        [item.page_key for _, items in feeds for item in items],
        [feed_id for feed_id, _ in feeds],
    ):
        return [list(items) for _, items in feeds]
    given = [
        (feed_id, item.fingerprint, item.page_key, keys.guid_key, keys.title_key, keys.dated_at)
        for feed_id, items in feeds
        for item in items
        for keys in [item.keys]
    ]
    rows = await db.by_key.fetch(
        """
        WITH given AS MATERIALIZED (
            SELECT * FROM unnest(
                $1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[],
                $6::timestamptz[]
            ) AS given (feed_id, fingerprint, page_key, guid_key, title_key, dated_at)
        ), by_link AS (
            SELECT given.* FROM given JOIN takedowns USING (page_key) FOR KEY SHARE OF takedowns
        ), noted AS (
            INSERT INTO takedown_sightings
            SELECT page_key, feed_id, guid_key, title_key, dated_at FROM by_link
            ON CONFLICT DO NOTHING
        )
        SELECT feed_id, fingerprint FROM by_link
        UNION ALL
        -- Under a new link. A guid alone will not do, as some feeds hand it on to the next item.
        SELECT feed_id, fingerprint FROM given JOIN takedown_sightings s USING (feed_id, guid_key)
        WHERE s.title_key = given.title_key OR s.dated_at = given.dated_at
          AND s.dated_at <> date_trunc('hour', s.dated_at)
        """,
        *zip(*given, strict=True),
    )
    out = {tuple(row) for row in rows}
    return [[i for i in items if (feed_id, i.fingerprint) not in out] for feed_id, items in feeds]


async def _wait_for_writers(db: Database) -> None:
    """Until the writes that began before the takedown have ended. A lock would hold up polls."""
    writers: list[str] | None = None
    give_up = time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < give_up and (
        writers := await db.value(
            """
            SELECT array_agg(virtualtransaction) FROM pg_locks
            WHERE relation = 'entries'::regclass AND mode = 'RowExclusiveLock'
              AND pid <> pg_backend_pid()
              AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
              AND coalesce(virtualtransaction = ANY($1), true)
            """,
            writers,
        )
    ):
        await asyncio.sleep(0.02)
