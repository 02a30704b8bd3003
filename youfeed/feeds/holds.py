"""The gate's holds as feeds show them. Each feed has a copy of the hold on its host."""

from collections.abc import Sequence

from youfeed.db.connector import Connection
from youfeed.db.database import Arguments, Database, under_host
from youfeed.db.paging import Paged, Window, has_words, page
from youfeed.display import FOREVER
from youfeed.errors import Cause
from youfeed.feeds.types import IS_OPERATORS, READER, HeldHost

# Shared by the transactions that bring a feed to a host. A purge waits for those that looked at
# the holds before its opt-out was there.
NEW_FEEDS_LOCK = "hashtext('youfeed new feeds')"
# The feeds of a host come back this many seconds apart, or closer if they would overrun the band.
_RETURN_STEP = 3
_IS_WORKING = "is_followed AND state = 'active' AND last_success_at IS NOT NULL"
# The feeds of the host $1, and those that a redirect leads there.
_ON_HOST = """id = ANY(ARRAY(
    SELECT id FROM feeds WHERE reverse('.' || host) = reverse('.' || $1)
    UNION ALL SELECT feed_id FROM poll_states WHERE served_by = $1
))"""


class HostedFeeds:
    """The feeds' side of what the gate learns about a host."""

    def __init__(self, db: Database, spread: float) -> None:
        self._db = db
        self._spread = spread

    async def show_holds(self, host: str) -> int:
        return await show_holds(self._db, host, self._spread)

    async def any_worked(self, host: str) -> bool:
        sql = f"""
            SELECT EXISTS (
                SELECT FROM feeds JOIN poll_states ON feed_id = id
                WHERE {_ON_HOST} AND last_success_at IS NOT NULL
            )
        """
        return bool(await self._db.value(sql, host))

    async def speaking_for(self, host: str, refused: Sequence[int]) -> list[int]:
        """Of refused feeds, all but a reader's own while somebody else's works on the host."""
        rows = await self._db.fetch(
            f"""
            WITH working AS MATERIALIZED (
                SELECT DISTINCT {READER} AS reader FROM feeds JOIN poll_states ON feed_id = id
                WHERE {_ON_HOST} AND {_IS_WORKING} AND id <> ALL($2)
            )
            SELECT id FROM unnest($2::bigint[]) AS refused (id) LEFT JOIN feeds USING (id)
            WHERE followers > 1 OR {IS_OPERATORS}
               OR NOT EXISTS (SELECT FROM working WHERE coalesce(reader <> {READER}, true))
            """,
            host,
            refused,
        )
        return [row[0] for row in rows]


async def others_work_on(db: Database, site: str, reader: str | None) -> bool:
    sql = f"""
        SELECT EXISTS (
            SELECT FROM feeds JOIN poll_states ON feed_id = id
            WHERE {under_host("host", "$1")} AND {_IS_WORKING}
              AND {READER} IS DISTINCT FROM $2
        )
    """
    return bool(await db.value(sql, site, reader))


async def show_holds(db: Database, host: str, spread: float = 0) -> int:
    """Copy the holds to the feeds of a host and its subdomains. Returns how many changed.

    After a pause the feeds come back one by one, within `spread` seconds.
    """
    return await db.execute(_copy_holds(under_host("host", "$2")), spread, host)


async def show_holds_on(connection: Connection, ids: Sequence[int]) -> None:
    """For feeds that are new to their host."""
    await connection.execute(f"SELECT pg_advisory_xact_lock_shared({NEW_FEEDS_LOCK})")
    if await connection.fetchval("SELECT EXISTS (SELECT FROM holds)"):
        await connection.execute(_copy_holds("id = ANY($2)"), 0, ids)


async def held_hosts(db: Database, host: str | None = None) -> list[HeldHost]:
    """The holds in force: all of them, or those that cover `host`."""
    return list((await browse_holds(db, Window(), host)).rows)


async def browse_holds(db: Database, window: Window, host: str | None = None) -> Paged[HeldHost]:
    arguments = Arguments([host, FOREVER])
    rows = f"""
        SELECT host, CASE WHEN until = $2 THEN 'blocked' ELSE 'paused' END, cause,
               subdomains, nullif(until, $2), reason,
               (SELECT count(*) FROM feeds f
                WHERE {under_host("f.host", "h.host")} AND (subdomains OR f.host = h.host)
                  AND followers > 0)
        FROM holds h
        WHERE until > now() AND until <= $2 AND {has_words("reason", window.search, arguments)}
          AND ($1::text IS NULL OR host = $1 OR subdomains AND host = ANY(with_parents($1)))
    """
    return await page(db, rows, "host, h.until DESC", arguments, window, lambda r: HeldHost(*r))


async def clear_expired_holds(db: Database) -> None:
    """Nothing waits for this, but it puts the end of a pause in the change log."""
    await db.by_key.execute(
        """
        UPDATE poll_states SET held_until = NULL, hold_cause = NULL, hold_reason = NULL
        WHERE feed_id = ANY(ARRAY(
            SELECT feed_id FROM poll_states WHERE held_until <= now() FOR NO KEY UPDATE SKIP LOCKED
        ))
        """
    )


def _copy_holds(selection: str) -> str:
    return f"""
    WITH chosen AS (
        SELECT id, host, due_at FROM feeds JOIN poll_states ON feed_id = id WHERE {selection}
        -- Both rows, so that a feed which leaves the host meanwhile is seen to have left.
        ORDER BY id FOR NO KEY UPDATE OF poll_states FOR KEY SHARE OF feeds
    ), held AS (
        SELECT id, hold.*, (row_number() OVER (PARTITION BY hold.host ORDER BY due_at) - 1)
               * least({_RETURN_STEP}, $1::float8 / count(*) OVER (PARTITION BY hold.host)) AS place
        FROM chosen LEFT JOIN LATERAL (
            SELECT * FROM holds
            WHERE holds.host = ANY(with_parents(chosen.host)) AND until > now()
              AND (subdomains OR holds.host = chosen.host)
            ORDER BY cause = '{Cause.OPTED_OUT}' DESC, until DESC LIMIT 1
        ) AS hold ON true
    )
    UPDATE poll_states SET held_until = until, hold_cause = held.cause, hold_reason = held.reason,
        queued_until = CASE WHEN until < '9000-01-01' THEN until + make_interval(secs => place) END
    FROM held
    WHERE feed_id = held.id
      AND (held_until, hold_cause, hold_reason) IS DISTINCT FROM (until, held.cause, held.reason)
    """
