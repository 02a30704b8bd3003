"""Counts over all feeds, for `status`, the dashboard and the metrics."""

from typing import Any

from youfeed.db.database import Database
from youfeed.fetch.rules.turns import LONGEST_CRAWL_DELAY

EXACT_UP_TO = 1_000_000
# A feed is overdue when it is this many seconds late.
GRACE = 60


async def feed_counts(db: Database) -> list[dict[str, Any]]:
    rows = await db.fetch(
        f"""
        SELECT state, cause, count(*) AS feeds, count(*) FILTER (
            WHERE next_poll_at IS NOT NULL
              AND greatest(due_at, held_until) < (SELECT now() - interval '{GRACE} seconds')
        ) AS overdue
        FROM feed_states GROUP BY state, cause
        """
    )
    return [dict(row) for row in rows]


async def entry_count(db: Database) -> tuple[int, bool]:
    """The number of entries, and whether it is exact."""
    estimate = await db.value(
        "SELECT reltuples::bigint FROM pg_class WHERE oid = 'entries'::regclass"
    )
    counted = await db.value(
        f"SELECT count(*) FROM (SELECT FROM entries LIMIT {EXACT_UP_TO + 1}) e"
    )
    return (counted, True) if counted <= EXACT_UP_TO else (max(estimate, counted), False)


async def crowded_hosts(db: Database, spacing: float, usual: float) -> list[dict[str, Any]]:
    """Hosts whose feeds want more requests an hour than their turns allow.

    `usual` stands in for the interval of a feed that has none yet.
    """
    wanted = "sum(1 / coalesce(own_interval, interval_seconds, $2))"
    allowed = f"1 / greatest($1, least(coalesce(max(crawl_delay), 0), {LONGEST_CRAWL_DELAY}))"
    polled = "FROM feeds WHERE next_poll_at IS NOT NULL"
    # A million hosts would be grouped on disk. They are first summed in lots, and a lot that the
    # slowest of its hosts could serve alone has no crowded one.
    lot = "hashtext(host) & 16383"
    rows = await db.fetch(
        f"""
        WITH lots AS MATERIALIZED (SELECT {lot} {polled} GROUP BY 1 HAVING {wanted} > {allowed})
        SELECT host, count(*) AS feeds, round(3600 * {wanted})::int AS wanted_an_hour,
               round(3600 * {allowed})::int AS allowed_an_hour
        {polled} AND EXISTS (TABLE lots) AND {lot} IN (TABLE lots)
        GROUP BY host HAVING {wanted} > {allowed} ORDER BY {wanted} / ({allowed}) DESC LIMIT 50
        """,
        spacing,
        usual,
    )
    return [dict(row) for row in rows]


async def held_hosts(db: Database) -> dict[str, int]:
    rows = await db.fetch(
        """
        SELECT count(DISTINCT host) FILTER (WHERE until < '9000-01-01') AS paused,
               count(DISTINCT host) FILTER (WHERE until >= '9000-01-01') AS blocked
        FROM holds WHERE until > now()
        """
    )
    return dict(rows[0])
