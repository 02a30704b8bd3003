"""Finding, listing and adjusting feeds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from youfeed.db.database import Database, Row, under_host
from youfeed.display import printable
from youfeed.errors import BadUrl, Cause, NotFound
from youfeed.feeds.store.rows import FEED_COLUMNS, to_feed
from youfeed.model import Feed
from youfeed.polling.store.commits import POLLS_KEPT
from youfeed.urls import Url, readings, redact, shown

PUBLIC_COLUMNS = """
    f.id, f.url, f.title, f.site_url, f.state, f.reason, f.cause, f.followers, f.last_status,
    f.last_polled_at, f.next_poll_at, f.interval_seconds
"""
RESTART = """
    state = 'active', cause = NULL, reason = NULL, failures = 0, refusals = 0,
    throttled_since = NULL, due_at = now()
"""


@dataclass(frozen=True)
class Filter:
    ids: Sequence[int] | None = None
    user: str | None = None
    state: str | None = None
    # A cause's name, or words in the reason.
    reason: str | None = None
    host: str | None = None
    # Seconds without a successful poll.
    stale: float | None = None
    troubled: bool = False

    def as_sql(self) -> tuple[str, list[object]]:
        conditions = [
            (self.ids, "f.id = ANY({})"),
            (self.user, "f.id IN (SELECT feed_id FROM subscriptions WHERE user_id = {})"),
            (self.state, "f.state = {}"),
            (self.reason, "(f.cause = {0} OR strpos(lower(f.reason), lower({0})) > 0)"),
            (self.host, under_host("f.host", "{0}")),
            (
                self.stale,
                "coalesce(f.last_success_at, f.created_at) < now() - make_interval(secs => {})",
            ),
        ]
        given = [(value, sql) for value, sql in conditions if value is not None]
        clauses = [sql.format(f"${number}") for number, (_, sql) in enumerate(given, 1)]
        if self.troubled:
            clauses.append("(own_state <> 'active' OR held_until > now()) AND followers > 0")
        return " AND ".join(clauses) or "true", [value for value, _ in given]


def public(row: Row) -> dict[str, Any]:
    return dict(row) | {"url": shown(row["url"])}


async def listing(
    db: Database, which: Filter, limit: int | None = None, after: int = 0
) -> list[dict[str, Any]]:
    where, arguments = which.as_sql()
    rows = await db.fetch(
        f"""
        SELECT {PUBLIC_COLUMNS} FROM feed_states f WHERE {where} AND f.id > ${len(arguments) + 1}
        ORDER BY f.id LIMIT ${len(arguments) + 2}
        """,
        *arguments,
        after,
        limit,
    )
    return [public(row) for row in rows]


async def describe(db: Database, feed_id: int) -> dict[str, Any]:
    return (await listing(db, Filter(ids=[(await resolve(db, str(feed_id))).id])))[0]


async def by_url(db: Database, url: Url) -> Feed | None:
    return await _one(db, "SELECT id FROM feeds WHERE url = $1", "old_urls WHERE url", url.full)


async def by_id(db: Database, feed_id: int) -> Feed | None:
    return await _one(db, "SELECT $1::bigint FROM feeds WHERE id = $1", "old_ids WHERE id", feed_id)


async def resolve(db: Database, name: str) -> Feed:
    """A feed by its id or address, present or past."""
    if name.isascii() and name.isdigit():
        if len(name) < 19 and (feed := await by_id(db, int(name))):
            return feed
    else:
        try:
            urls = readings(name)
        except BadUrl:
            urls = []
        for url in urls:
            if feed := await by_url(db, url):
                return feed
    given = printable(redact(name)[:200])
    raise NotFound(f"There is no feed '{given}': `youfeed feeds` lists their ids and addresses.")


async def recent_polls(db: Database, feed_id: int) -> list[dict[str, Any]]:
    rows = await db.fetch(
        """
        SELECT polled_at, outcome, status, new_entries, edited_entries FROM polls
        WHERE feed_id = $1 ORDER BY polled_at DESC LIMIT $2
        """,
        feed_id,
        POLLS_KEPT,
    )
    return [dict(row) for row in rows]


async def restart(db: Database, which: Filter) -> list[int]:
    """Clear the trouble of the chosen feeds and make them due. The gate still has its say."""
    where, arguments = which.as_sql()
    rows = await db.fetch(
        f"""
        UPDATE feeds SET {RESTART}
        WHERE id IN (SELECT id FROM feed_states f WHERE {where}) AND state <> 'active'
        RETURNING id
        """,
        *arguments,
    )
    return [row[0] for row in rows]


async def restart_host(db: Database, host: str) -> int:
    """Restart what a host's refusals stopped, also feeds elsewhere that redirect to it."""
    return await db.execute(
        f"""
        UPDATE feeds SET {RESTART}
        WHERE state IN ('backoff', 'blocked')
          AND ({under_host("host", "$1")} OR cause = ANY($2) AND reason ~ $3)
        """,
        host,
        [Cause.OPTED_OUT, Cause.HOST_REFUSED, Cause.PAUSED, Cause.THROTTLED],
        rf"(^|[ .]){re.escape(host)}[ ,]",  # A hold's reason names its host.
    )


async def wake_after_robots(db: Database, host: str, shortest: float) -> None:
    """Have the feeds that robots.txt kept out look at it again, as soon as the band allows."""
    await db.execute(
        f"""
        UPDATE feeds SET due_at = least(due_at, greatest(
            now(), last_success_at + make_interval(secs => $3)
        ))
        WHERE {under_host("host", "$1")} AND cause = ANY($2) AND due_at IS NOT NULL
        """,
        host,
        [Cause.DISALLOWED, Cause.ROBOTS_UNAVAILABLE],
        shortest,
    )


async def set_interval(db: Database, feed_id: int, seconds: float | None, usual: float) -> None:
    """With None the feed gets the `usual` interval until its next poll works out its own."""
    await db.execute(
        """
        UPDATE feeds SET own_interval = $2, interval_basis = NULL,
            interval_seconds = coalesce($2, $3::float8),
            due_at = CASE WHEN state <> 'active' OR last_polled_at IS NULL THEN due_at
                          ELSE last_polled_at + make_interval(secs => coalesce($2, $3)) END
        WHERE id = $1
        """,
        feed_id,
        seconds,
        usual,
    )


async def set_user_agent(db: Database, feed_id: int, user_agent: str | None) -> None:
    await db.execute("UPDATE feeds SET user_agent = $2 WHERE id = $1", feed_id, user_agent)


async def any_sitemap_followed(db: Database) -> bool:
    sql = "SELECT EXISTS (SELECT FROM feeds WHERE kind = 'sitemap' AND followers > 0)"
    return bool(await db.value(sql))


async def _one(db: Database, present: str, past: str, key: object) -> Feed | None:
    row = await db.row(
        f"""
        SELECT {FEED_COLUMNS} FROM feeds
        WHERE id = coalesce(({present}), (SELECT feed_id FROM {past} = $1))
        """,
        key,
    )
    return to_feed(row) if row else None
