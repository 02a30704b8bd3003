"""Carries the users' rows from a feed to the one that it is merged into."""

from youfeed import entries, feeds
from youfeed.db.database import Connection
from youfeed.users.store import articles

_DOUBLES = "unnest($1::bigint[], $2::bigint[]) AS double (id, kept)"


async def carry_over(connection: Connection, feed_id: int, survivor: int) -> None:
    """In the merge's transaction, before the entries are merged."""
    doubles = await entries.doubles(connection, feed_id, survivor)
    pairs = list(doubles), list(doubles.values())
    # Marks that are being written are waited for, and later ones wait for the merge.
    await connection.execute(
        "SELECT FROM subscriptions WHERE feed_id IN ($1, $2) FOR UPDATE", feed_id, survivor
    )
    await connection.execute("SELECT FROM entries WHERE id = ANY($1) FOR UPDATE", pairs[0])
    await _carry_marks(connection, *pairs)
    await _join_watermarks(connection, *pairs, feed_id, survivor)
    await _note_gains(connection, pairs[0], feed_id, survivor)
    await _carry_subscriptions(connection, feed_id, survivor)


async def _carry_marks(connection: Connection, doubles: list[int], kept: list[int]) -> None:
    for statement in (
        f"""
        SELECT carry_marks(source, target) FROM {_DOUBLES}
        JOIN entries source USING (id) JOIN entries target ON target.id = kept
        """,
        f"""
        INSERT INTO saved (user_id, entry_id, published_at)
        SELECT user_id, kept, e.published_at FROM {_DOUBLES}
        JOIN saved ON entry_id = double.id JOIN entries e ON e.id = kept ON CONFLICT DO NOTHING
        """,
    ):
        await connection.execute(statement, doubles, kept)


async def _join_watermarks(
    connection: Connection, doubles: list[int], kept: list[int], feed_id: int, survivor: int
) -> None:
    """The two feeds' ids interleave, so one watermark has to spare what neither had under it."""
    await connection.execute(
        f"""
        WITH merged AS MATERIALIZED (
            SELECT id, feed_id, coalesce(kept, id) AS new_id,
                   feed_id = $3 AND audience IS NOT NULL AS is_restricted
            FROM entries LEFT JOIN {_DOUBLES} USING (id) WHERE feed_id IN ($3, $4)
        ), alike AS (
            -- Many users have stopped at the same places, which are worked out once.
            SELECT array_agg(user_id) AS users, old.read_to AS old_to, old.spared AS old_spared,
                   new.read_to AS new_to, new.spared AS new_spared,
                   old.feed_id IS NOT NULL OR user_id IN (
                       SELECT user_id FROM subscriptions WHERE feed_id = $3
                       UNION ALL SELECT user_id FROM former_subscriptions WHERE feed_id = $3
                   ) AS knows_old
            FROM (SELECT * FROM watermarks WHERE feed_id = $3) AS old
            FULL JOIN (SELECT * FROM watermarks WHERE feed_id = $4) AS new USING (user_id)
            GROUP BY 2, 3, 4, 5, 6
        )
        INSERT INTO watermarks (user_id, feed_id, read_to, spared)
        SELECT unnest(users), $4, joined.* FROM alike, LATERAL (
            SELECT coalesce(max(top), 0) AS read_to,
                   coalesce(array_agg(new_id) FILTER (WHERE NOT is_read AND new_id < top), '{{}}')
            FROM (
                SELECT new_id, is_read, max(new_id) FILTER (WHERE is_read) OVER () AS top FROM (
                    SELECT new_id, bool_or({articles.is_under("w", "merged")} IS TRUE) AS is_read
                    FROM merged JOIN (VALUES ($3, old_to, old_spared), ($4, new_to, new_spared))
                        AS w (feed_id, read_to, spared) USING (feed_id)
                    WHERE knows_old OR NOT is_restricted GROUP BY new_id
                ) AS judged
            ) AS placed
        ) AS joined
        ON CONFLICT (user_id, feed_id) DO UPDATE
        SET (read_to, spared) = (excluded.read_to, excluded.spared)
        """,
        doubles,
        kept,
        feed_id,
        survivor,
    )


async def _note_gains(
    connection: Connection, doubles: list[int], feed_id: int, survivor: int
) -> None:
    """Who follows only one of the feeds gets the other's entries, unless those are restricted."""
    await connection.execute(
        """
        UPDATE subscriptions s SET merged_at = clock_timestamp()
        WHERE (feed_id = $2 OR feed_id = $3 AND EXISTS (
            SELECT FROM entries WHERE feed_id = $2 AND audience IS NULL AND id <> ALL($1)
        )) AND NOT EXISTS (
            SELECT FROM subscriptions
            WHERE user_id = s.user_id AND feed_id IN ($2, $3) AND feed_id <> s.feed_id
        )
        """,
        doubles,
        feed_id,
        survivor,
    )


async def _carry_subscriptions(connection: Connection, feed_id: int, survivor: int) -> None:
    """Whoever followed both feeds keeps the folders of both."""
    moved = await connection.fetchval(
        """
        SELECT count(*) FROM subscriptions s WHERE feed_id = $1
          AND NOT EXISTS (SELECT FROM subscriptions WHERE user_id = s.user_id AND feed_id = $2)
        """,
        feed_id,
        survivor,
    )
    await connection.execute(
        """
        WITH moved AS (DELETE FROM subscriptions WHERE feed_id = $1 RETURNING *)
        INSERT INTO subscriptions AS s (
            user_id, feed_id, title, site_url, folders, followed_at, merged_at
        )
        SELECT user_id, $2, title, site_url, folders, followed_at, merged_at FROM moved
        ON CONFLICT (user_id, feed_id) DO UPDATE SET title = coalesce(s.title, excluded.title),
            followed_at = least(s.followed_at, excluded.followed_at),
            merged_at = greatest(s.merged_at, excluded.merged_at),
            folders = s.folders || coalesce((
                SELECT jsonb_agg(path) FROM jsonb_array_elements(excluded.folders) AS path
                WHERE path NOT IN (SELECT jsonb_array_elements(s.folders))
            ), '[]')
        """,
        feed_id,
        survivor,
    )
    await feeds.add_followers(connection, [survivor], moved)
