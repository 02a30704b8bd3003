"""Counts over all feeds, for `status`, the dashboard and the metrics."""

from youfeed.db.database import Database
from youfeed.feeds.types import CrowdedHost, StateCount
from youfeed.fetch.rules.turns import LONGEST_CRAWL_DELAY

# A feed is overdue when it is this many seconds late.
GRACE = 60


async def count_by_state(db: Database) -> list[StateCount]:
    rows = await db.fetch(
        f"""
        SELECT state, cause, count(*) AS feeds, count(*) FILTER (
            WHERE next_poll_at IS NOT NULL
              AND greatest(due_at, held_until) < (SELECT now() - interval '{GRACE} seconds')
        ) AS overdue
        FROM feed_states GROUP BY state, cause
        """
    )
    return [StateCount(*row) for row in rows]


async def crowded_hosts(db: Database, spacing: float, usual: float) -> list[CrowdedHost]:
    """Hosts whose feeds want more requests an hour than their turns allow.

    `usual` stands in for the interval of a feed that has none yet.
    """
    wanted = "sum(1 / coalesce(own_interval, interval_seconds, $2))"
    allowed = f"1 / greatest($1, least(coalesce(max(crawl_delay), 0), {LONGEST_CRAWL_DELAY}))"
    polled = "FROM feeds JOIN poll_states ON feed_id = id WHERE next_poll_at IS NOT NULL"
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
    return [CrowdedHost(*row) for row in rows]
