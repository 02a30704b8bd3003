"""Counts and groups that reach across features, for an operator's eyes. Nothing here writes."""

from youfeed.admin.types import Coverage, Holdings, TroubleGroup, UserCount
from youfeed.db.arguments import Arguments
from youfeed.db.database import Database, under_host
from youfeed.db.paging import Paged, Window, has_words, page
from youfeed.errors import Cause, NotFound
from youfeed.feeds import IS_TROUBLED

_LARGEST_HOSTS = 8
_SINCE = "coalesce(last_success_at, created_at)"
# An opt-out is a decision, and needs nobody's attention.
_GROUPS = f"""
    SELECT cause, host, count(*) AS feeds, max({_SINCE}) AS since, max(id) AS feed_id
    FROM feed_states WHERE {IS_TROUBLED} AND cause <> '{Cause.OPTED_OUT}' AND {{}}
    GROUP BY host, cause
"""


async def coverage(db: Database, host: str) -> Coverage:
    rows = await db.fetch(
        f"""
        WITH covered AS MATERIALIZED (SELECT id, host FROM feeds WHERE {under_host("host", "$1")})
        SELECT count(DISTINCT host),
               ARRAY(SELECT host FROM covered GROUP BY host ORDER BY count(*) DESC, host LIMIT $2),
               count(*),
               (SELECT count(DISTINCT user_id) FROM subscriptions
                WHERE feed_id = ANY(ARRAY(SELECT id FROM covered))),
               (SELECT count(*) FROM entries WHERE feed_id = ANY(ARRAY(SELECT id FROM covered)))
        FROM covered
        """,
        host,
        _LARGEST_HOSTS,
    )
    return Coverage(*rows[0])


async def count_feeds(db: Database, host: str) -> int:
    """Of a host and its subdomains."""
    return int(await db.value(f"SELECT count(*) FROM feeds WHERE {under_host('host', '$1')}", host))


async def count_entries(db: Database, feed_id: int) -> int:
    return int(await db.value("SELECT count(*) FROM entries WHERE feed_id = $1", feed_id))


async def link_of(db: Database, entry_id: int) -> str:
    if not (url := await db.value("SELECT url FROM entries WHERE id = $1", entry_id)):
        raise NotFound("There is no such entry: it may have been deleted already.")
    return str(url)


async def browse_trouble(db: Database, window: Window) -> Paged[TroubleGroup]:
    """The newest first."""
    arguments = Arguments()
    rows = _GROUPS.format(has_words("cause || ' ' || host", window.search, arguments))
    # Grouping is the costly part, so the total comes from the same pass.
    found = await db.fetch(
        f"""
        SELECT *, count(*) OVER () FROM ({rows}) AS groups ORDER BY since DESC, host, cause
        LIMIT {arguments.bind(window.limit, "bigint")} OFFSET {window.offset:d}
        """,
        *arguments,
    )
    return Paged([TroubleGroup(*row[:-1]) for row in found], found[0][-1] if found else 0)


async def newest_trouble(db: Database, each: int) -> dict[str, list[TroubleGroup]]:
    """The newest few groups of every cause, so that a common cause hides no other."""
    rows = await db.fetch(
        f"""
        SELECT cause, host, feeds, since, feed_id FROM (
            SELECT *, row_number() OVER (PARTITION BY cause ORDER BY since DESC) AS place
            FROM ({_GROUPS.format("true")}) AS groups
        ) AS ranked WHERE place <= $1 ORDER BY since DESC, host
        """,
        each,
    )
    by_cause: dict[str, list[TroubleGroup]] = {}
    for row in rows:
        by_cause.setdefault(row["cause"], []).append(TroubleGroup(*row))
    return by_cause


async def browse_users(
    db: Database, window: Window, feed_id: int | None = None
) -> Paged[UserCount]:
    """Those who follow a feed or have a password, or the followers of one feed."""
    arguments = Arguments()
    names = "SELECT DISTINCT user_id FROM subscriptions UNION SELECT user_id FROM user_passwords"
    if feed_id:
        feed = arguments.bind(feed_id, "bigint")
        names = f"SELECT user_id FROM subscriptions WHERE feed_id = {feed}"
    # The collation of names would put no accented letter in lower case.
    is_wanted = has_words('user_id COLLATE "default"', window.search, arguments)
    rows = f"""
        SELECT user_id, (SELECT count(*) FROM subscriptions WHERE user_id = users.user_id)
        FROM ({names} OFFSET 0) AS users WHERE {is_wanted}
    """
    return await page(db, rows, "user_id", arguments, window, lambda row: UserCount(*row))


async def holdings(db: Database, user: str) -> Holdings:
    rows = await db.fetch(
        """
        WITH private AS (
            SELECT id FROM feeds WHERE NOT listed AND (
                followers = 1
                AND id = ANY(ARRAY(SELECT feed_id FROM subscriptions WHERE user_id = $1))
                OR followers = 0
                AND id = ANY(ARRAY(SELECT feed_id FROM former_subscriptions WHERE user_id = $1))
            )
        )
        SELECT (SELECT count(*) FROM subscriptions WHERE user_id = $1),
               (SELECT count(*) FROM saved WHERE user_id = $1),
               (SELECT count(*) FROM marks WHERE user_id = $1),
               (SELECT count(*) FROM alerts WHERE user_id = $1),
               (SELECT count(*) FROM private),
               (SELECT count(*) FROM entries WHERE feed_id = ANY(ARRAY(TABLE private))),
               EXISTS (SELECT FROM user_passwords WHERE user_id = $1)
        """,
        user,
    )
    return Holdings(*rows[0])
