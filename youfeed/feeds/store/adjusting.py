"""An operator's changes to how feeds are polled.

Each raises the revision, so that a poll in flight decides again and does not undo it.
"""

import re

from youfeed.db.database import Connection, Database, under_host
from youfeed.errors import Cause
from youfeed.feeds.store.holds import NEW_FEEDS_LOCK
from youfeed.feeds.store.rows import lock, lock_one

REVISE = "revision = poll_states.revision + 1"
RESTART = """
    state = 'active', cause = NULL, reason = NULL, failures = 0, refusals = 0,
    throttled_since = NULL, failed_origin = NULL, due_at = now()
"""
# The next poll reads the whole feed again.
FORGET_RESPONSE = "etag = NULL, last_modified = NULL, body_hash = NULL, parts = NULL"
_OF_HOST = f"feed_id = ANY(ARRAY(SELECT id FROM feeds WHERE {under_host('host', '$1')}))"


async def restart(db: Database, ids: list[int]) -> None:
    """Clear the feeds' trouble and make them due. The gate still has its say."""

    async def apply(connection: Connection) -> None:
        await connection.execute(
            f"""
            UPDATE poll_states SET {RESTART}, {REVISE} WHERE feed_id = ANY($1) AND state <> 'active'
            """,
            list((await lock(connection, ids)).values()),
        )

    await db.transaction(apply)


async def restart_host(db: Database, host: str) -> int:
    """Restart what a host's refusals stopped, also feeds elsewhere that redirect to it."""
    return await db.execute(
        f"""
        UPDATE poll_states SET {RESTART}, {REVISE}
        WHERE state IN ('backoff', 'blocked') AND hold_cause IS DISTINCT FROM '{Cause.OPTED_OUT}'
          AND ({_OF_HOST} OR cause = ANY($2) AND failed_origin ~ $3)
        """,
        host,
        [Cause.OPTED_OUT, Cause.HOST_REFUSED, Cause.PAUSED, Cause.THROTTLED],
        rf"[/.[]{re.escape(host)}]?(:[0-9]+)?$",  # The host or one under it, on any port.
    )


async def wake_after_robots(db: Database, host: str, shortest: float) -> None:
    """Have the feeds that robots.txt kept out look at it again, as soon as the band allows."""
    await db.execute(
        f"""
        UPDATE poll_states SET {REVISE}, due_at = least(due_at, greatest(
            now(), last_success_at + make_interval(secs => $3)
        ))
        WHERE {_OF_HOST} AND cause = ANY($2) AND due_at IS NOT NULL
        """,
        host,
        [Cause.DISALLOWED, Cause.ROBOTS_UNAVAILABLE],
        shortest,
    )


async def rewind_polls(db: Database) -> None:
    """Polls that seem to lie in the future count from now, which makes no wait shorter."""
    await db.execute(
        f"""
        UPDATE poll_states SET {REVISE}, due_at = now() + (due_at - last_polled_at),
            last_polled_at = now(), queued_until = NULL
        WHERE last_polled_at > now() + interval '10s'
        """
    )


async def forget_responses(db: Database, host: str) -> list[int]:
    """Void the polls in flight of a host's feeds, and their validators. Returns the feeds."""
    await db.execute(f"SELECT pg_advisory_xact_lock({NEW_FEEDS_LOCK})")
    rows = await db.fetch(
        f"""
        UPDATE poll_states SET {FORGET_RESPONSE}, {REVISE}, lease = NULL, lease_until = NULL
        WHERE {_OF_HOST} RETURNING feed_id
        """,
        host,
    )
    return [row[0] for row in rows]


async def read_again(connection: Connection, ids: list[int]) -> None:
    """Have the feeds' next polls, which come no sooner for it, read their whole documents."""
    await connection.execute(
        f"UPDATE poll_states SET {FORGET_RESPONSE}, {REVISE} WHERE feed_id = ANY($1)",
        list((await lock(connection, ids)).values()),
    )


async def set_interval(db: Database, feed_id: int, seconds: float | None, usual: float) -> None:
    """With None the feed gets the `usual` interval until its next poll works out its own."""

    async def apply(connection: Connection) -> None:
        present = await lock_one(connection, feed_id)
        await connection.execute(
            "UPDATE feeds SET own_interval = $2 WHERE id = $1", present, seconds
        )
        await replan(connection, present, seconds or usual)

    await db.transaction(apply)


async def set_user_agent(db: Database, feed_id: int, user_agent: str | None) -> None:
    async def apply(connection: Connection) -> None:
        present = await lock_one(connection, feed_id)
        await connection.execute(
            "UPDATE feeds SET user_agent = $2 WHERE id = $1", present, user_agent
        )

    await db.transaction(apply)


async def replan(
    connection: Connection, feed_id: int, interval: float, basis: str | None = None
) -> None:
    """Put a healthy feed's next poll `interval` after its last."""
    await connection.execute(
        f"""
        UPDATE poll_states SET {REVISE}, interval_seconds = $2, interval_basis = $3,
            due_at = CASE WHEN state <> 'active' OR last_polled_at IS NULL THEN due_at
                          ELSE last_polled_at + make_interval(secs => $2) END
        WHERE feed_id = $1
        """,
        feed_id,
        interval,
        basis,
    )
