"""Gives a feed a new address, merging it into the feed that is there already."""

from collections.abc import Sequence

from youfeed.db.database import Connection, Database
from youfeed.entries.store.deleting import delete_entries
from youfeed.feeds.store.records import RESTART
from youfeed.fetch.store.hosts import show_on_these_feeds
from youfeed.urls import Url
from youfeed.users.store.subscriptions import recount

_FORGET_RESPONSE = "etag = NULL, last_modified = NULL, body_hash = NULL, parts = NULL"


async def move(db: Database, feed_id: int, url: Url, *, restart: bool) -> int:
    """Returns the feed's id from now on. `restart` is for an address that is yet to be tried."""

    async def apply(connection: Connection) -> int:
        rows = await connection.fetch(
            """
            SELECT id, url FROM feeds
            WHERE id = $1 OR url = $2 OR id = (SELECT feed_id FROM old_urls WHERE url = $2)
            ORDER BY id FOR UPDATE
            """,
            feed_id,
            url.full,
        )
        urls = {row["id"]: row["url"] for row in rows}
        if feed_id not in urls:  # Another process has just merged it.
            return int(
                await connection.fetchval("SELECT feed_id FROM old_ids WHERE id = $1", feed_id)
            )
        survivor = next((other for other in urls if other != feed_id), feed_id)
        if survivor == feed_id:
            await _rename(connection, feed_id, url)
        else:
            await _merge(connection, feed_id, survivor)
        if urls[feed_id] != url.full:
            await connection.execute(
                "INSERT INTO old_urls VALUES ($1, $2) ON CONFLICT (url) DO UPDATE SET feed_id = $2",
                urls[feed_id],
                survivor,
            )
        if restart:
            await connection.execute(
                f"""
                UPDATE feeds SET {RESTART}, {_FORGET_RESPONSE}
                WHERE id = $1 AND (id = $2 OR state <> 'active')
                """,
                survivor,
                feed_id,
            )
        return int(survivor)

    return await db.transaction(apply)


async def point_at(db: Database, url: Url, old_urls: Sequence[Url]) -> None:
    """Have addresses that redirect for good name the feed at `url`, merging any feed of theirs."""
    for old in old_urls:
        if feed_id := await db.value("SELECT id FROM feeds WHERE url = $1", old.full):
            await move(db, feed_id, url, restart=False)
        else:
            await db.execute(
                """
                INSERT INTO old_urls SELECT $1, id FROM feeds WHERE url = $2
                ON CONFLICT (url) DO UPDATE SET feed_id = excluded.feed_id
                """,
                old.full,
                url.full,
            )


async def _rename(connection: Connection, feed_id: int, url: Url) -> None:
    await connection.execute("DELETE FROM old_urls WHERE url = $1", url.full)
    # Without its lease, a poll of the old address that is under way cannot commit.
    await connection.execute(
        """
        UPDATE feeds SET url = $2, host = $3, moving_to = NULL, move_sightings = 0, source = NULL,
            lease = NULL, lease_until = NULL, queued_until = NULL,
            held_until = NULL, hold_cause = NULL, hold_reason = NULL
        WHERE id = $1
        """,
        feed_id,
        url.full,
        url.host,
    )
    await show_on_these_feeds(connection, [feed_id])


async def _merge(connection: Connection, feed_id: int, survivor: int) -> None:
    doubles = await connection.fetch(
        """
        WITH kept AS MATERIALIZED (SELECT * FROM entries WHERE feed_id = $2),
             ambiguous AS (SELECT unnest(ambiguous) FROM feeds WHERE id IN ($1, $2))
        SELECT id FROM entries e WHERE feed_id = $1 AND (
            content_key IN (SELECT content_key FROM kept)
            OR link_key IN (SELECT link_key FROM kept EXCEPT TABLE ambiguous)
            -- Two feeds may number their stories alike, so a guid alone proves nothing here.
            OR (guid_key, title_key) IN (SELECT guid_key, title_key FROM kept)
        )
        """,
        feed_id,
        survivor,
    )
    await delete_entries(connection, [row[0] for row in doubles])
    for statement in (
        """
        WITH change AS (
            INSERT INTO changes (kind, ids)
            SELECT 'entries', array_agg(id ORDER BY id) FROM entries WHERE feed_id = $1
            HAVING count(*) > 0 RETURNING id
        )
        UPDATE entries SET feed_id = $2, change_id = change.id FROM change WHERE feed_id = $1
        """,
        """
        WITH moved AS (DELETE FROM subscriptions WHERE feed_id = $1 RETURNING *)
        INSERT INTO subscriptions SELECT user_id, $2, title, folders FROM moved
        ON CONFLICT DO NOTHING
        """,
        # The old feed has just been read at this address, so whatever stopped it there is over.
        """
        UPDATE feeds SET (state, cause, reason, failures, refusals, throttled_since, due_at)
                       = ('active', NULL, NULL, 0, 0, NULL, old.due_at)
        FROM feeds AS old
        WHERE old.id = $1 AND feeds.id = $2 AND old.moving_to = feeds.url
          AND feeds.state <> 'active'
        """,
        # A feed that was only listed until now must not be fetched again at once.
        """
        UPDATE feeds SET revision = feeds.revision + 1, body_hash = NULL,
            title = coalesce(feeds.title, old.title),
            ambiguous = feeds.ambiguous || old.ambiguous,
            due_at = CASE WHEN feeds.polls = 0 AND old.last_success_at IS NOT NULL
                          THEN greatest(feeds.due_at, old.due_at) ELSE feeds.due_at END
        FROM feeds AS old WHERE old.id = $1 AND feeds.id = $2
        """,
        "UPDATE old_urls SET feed_id = $2 WHERE feed_id = $1",
        "UPDATE old_ids SET feed_id = $2 WHERE feed_id = $1",
        "INSERT INTO old_ids VALUES ($1, $2)",
        "INSERT INTO changes (kind, ids) VALUES ('feeds', ARRAY[$1::bigint, $2::bigint])",
    ):
        await connection.execute(statement, feed_id, survivor)
    await connection.execute("DELETE FROM polls WHERE feed_id = $1", feed_id)
    await connection.execute("DELETE FROM feeds WHERE id = $1", feed_id)
    await recount(connection, [survivor])
