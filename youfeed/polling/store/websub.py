"""Our subscriptions at WebSub hubs. A trigger makes a row due when its feed's needs change."""

from dataclasses import astuple, dataclass
from datetime import datetime
from functools import partial

from youfeed import feeds
from youfeed.db.database import Connection, Database
from youfeed.polling.rules.schedule import PUSHED

_COLUMNS = "feed_id, callback, secret, hub_url, topic_url, asked, failures, problem, is_silent"
_SILENT = (
    "A poll found entries that the hub had not pushed, so the feed is polled at its own rate "
    "until a push brings one."
)


@dataclass(frozen=True)
class Subscription:
    feed_id: int
    callback: str | None = None
    secret: str | None = None
    hub_url: str | None = None
    topic_url: str | None = None
    asked: str | None = None
    failures: int = 0
    problem: str | None = None
    # A poll has found entries that no push brought, and no push has brought any since.
    is_silent: bool = False


async def claim(db: Database, most: int, lease: float) -> list[Subscription]:
    rows = await db.by_key.fetch(
        f"""
        UPDATE websub SET due_at = now() + make_interval(secs => $2)
        WHERE feed_id = ANY(ARRAY(
            SELECT feed_id FROM websub WHERE due_at <= now() ORDER BY due_at LIMIT $1
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING {_COLUMNS}
        """,
        most,
        lease,
    )
    return [Subscription(*row) for row in rows]


async def by_callback(db: Database, callback: str) -> Subscription | None:
    row = await db.row(f"SELECT {_COLUMNS} FROM websub WHERE callback = $1", callback)
    return Subscription(*row) if row else None


async def hub_problem(db: Database, feed_id: int) -> str | None:
    """Why the feed's hub has not taken our subscription, or is not relied on."""
    row = await db.row("SELECT problem, is_silent FROM websub WHERE feed_id = $1", feed_id)
    return (row["problem"] or (_SILENT if row["is_silent"] else None)) if row else None


async def save(db: Database, subscription: Subscription, due_at: datetime | None) -> None:
    """A row that the trigger has made due in the meantime stays due.

    Silence is for polls and pushes to tell, and ends here only with the subscription.
    """
    await db.execute(
        """
        UPDATE websub SET (callback, secret, hub_url, topic_url, asked, failures, problem)
                        = ($2, $3, $4, $5, $6, $7, $8),
            is_silent = is_silent AND callback IS NOT DISTINCT FROM $2,
            due_at = CASE WHEN due_at <= now() THEN due_at ELSE $9 END
        WHERE feed_id = $1
        """,
        *astuple(subscription)[:-1],
        due_at,
    )


async def note_problem(db: Database, feed_id: int, problem: str) -> bool:
    """False if the hub's challenge has come meanwhile, so that there is none."""
    noted = await db.value(
        "UPDATE websub SET problem = $2 WHERE feed_id = $1 AND asked IS NOT NULL RETURNING true",
        feed_id,
        problem,
    )
    return bool(noted)


async def note_lease(db: Database, feed_id: int, until: datetime, interval: float) -> None:
    """The hub has confirmed. Unless it has been silent, the next poll can wait for `interval`."""
    await db.transaction(partial(_trust_after, "lease_until = $2", until, feed_id, interval))


async def note_push(db: Database, feed_id: int, interval: float) -> None:
    """A silent hub has pushed an entry, so the next poll can wait for `interval` again."""
    await db.transaction(partial(_trust_after, "is_silent = $2", False, feed_id, interval))


async def note_silence(db: Database, feed_id: int) -> None:
    """The hub may have dropped us without a word, so we subscribe again."""
    await db.execute(
        "UPDATE websub SET is_silent = true, due_at = now() WHERE feed_id = $1", feed_id
    )
    await stop_trusting(db, feed_id)


async def stop_trusting(db: Database, feed_id: int) -> None:
    await db.execute("UPDATE feeds SET pushed_until = NULL WHERE id = $1", feed_id)


async def _trust_after(
    assignment: str, value: object, feed_id: int, interval: float, connection: Connection
) -> None:
    if feed_id not in (await feeds.lock(connection, [feed_id])).values():
        return
    waits = await connection.fetchval(
        f"""
        WITH hub AS (
            UPDATE websub SET {assignment} WHERE feed_id = $1 RETURNING lease_until, is_silent
        )
        UPDATE feeds SET pushed_until = hub.lease_until FROM hub, poll_states
        WHERE id = $1 AND feed_id = $1 AND NOT is_silent AND hub.lease_until IS NOT NULL
        RETURNING state = 'active' AND own_interval IS NULL AND polls > 0
        """,
        feed_id,
        value,
    )
    if waits:
        await feeds.replan(connection, feed_id, interval, PUSHED)
