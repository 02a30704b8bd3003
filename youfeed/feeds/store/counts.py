"""Counts over all feeds, for `status`, the dashboard and the metrics."""

from youfeed.db.database import Database
from youfeed.feeds.store.listing import IS_TROUBLED
from youfeed.feeds.types import CrowdedHost, StateCount
from youfeed.fetch.rules.turns import LONGEST_CRAWL_DELAY

# A feed is overdue when it is this many seconds late.
GRACE = 60


async def count_by_state(db: Database) -> list[StateCount]:
    late = f"now() - interval '{GRACE} seconds'"
    is_overdue = f"next_poll_at IS NOT NULL AND greatest(due_at, held_until) < {late}"
    # Nearly all feeds are sound. Each other kind has a partial index, and the sound are the rest.
    rows = await db.fetch(
        f"""
        WITH others AS (
            SELECT state, cause, count(*) AS feeds, count(*) FILTER (WHERE {is_overdue})
            FROM feed_states WHERE {IS_TROUBLED} GROUP BY state, cause
            UNION ALL
            SELECT 'unfollowed', NULL, count(*), 0 FROM poll_states WHERE NOT is_followed
        )
        SELECT 'active', NULL,
               (SELECT count(*) FROM feeds) - (SELECT sum(feeds) FROM others)::bigint, count(*)
        FROM poll_states WHERE state = 'active' AND {is_overdue}
         AND (next_poll_at < {late} OR queued_until IS NOT NULL AND due_at < {late})
        UNION ALL TABLE others
        """
    )
    return [StateCount(*row) for row in rows]


async def crowded_hosts(
    db: Database, spacing: float, shortest: float, usual: float
) -> list[CrowdedHost]:
    """Hosts whose feeds want more requests an hour than their turns allow.

    No feed's interval is under `shortest`, and `usual` stands in for one that is not known yet.
    """
    wanted = "sum(1 / coalesce(own_interval, interval_seconds, $3))"
    allowed = f"1 / greatest($1, least(coalesce(max(crawl_delay), 0), {LONGEST_CRAWL_DELAY}))"
    # Joining a million feeds to their states, or grouping them by host, takes a second. So they
    # are first counted in lots. A host is looked at only if its whole lot would be too much for it.
    lot = "hashtext(host) & 16383"
    rows = await db.fetch(
        f"""
        WITH lots AS MATERIALIZED (
            SELECT {lot} AS lot, count(*) AS feeds FROM feeds WHERE followers > 0 GROUP BY 1
        ), full_lots AS (
            SELECT lot FROM lots WHERE feeds * $1::float8 > $2::float8
        ), suspects AS (
            SELECT host FROM feeds WHERE EXISTS (TABLE full_lots) AND {lot} IN (TABLE full_lots)
            GROUP BY host HAVING count(*) * $1 > $2
            UNION
            SELECT host FROM poll_states JOIN feeds ON id = feed_id JOIN lots ON lot = {lot}
            WHERE crawl_delay > $1 AND crawl_delay * lots.feeds > $2
        )
        SELECT host, feeds, round(3600 * wanted)::int, round(3600 * allowed)::int
        FROM suspects, LATERAL (
            SELECT count(*) AS feeds, {wanted} AS wanted, {allowed} AS allowed
            FROM feeds f JOIN poll_states ON feed_id = id
            WHERE reverse('.' || f.host) = reverse('.' || suspects.host)
              AND next_poll_at IS NOT NULL
        ) AS demand
        WHERE wanted > allowed ORDER BY wanted / allowed DESC LIMIT 50
        """,
        spacing,
        shortest,
        usual,
    )
    return [CrowdedHost(*row) for row in rows]
