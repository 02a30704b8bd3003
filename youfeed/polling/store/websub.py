"""Our subscriptions at WebSub hubs. A trigger makes a row due when its feed's needs change."""

from dataclasses import astuple, dataclass
from datetime import datetime

from youfeed import feeds
from youfeed.db.database import Connection, Database
from youfeed.polling.rules.schedule import PUSHED

_COLUMNS = "w.feed_id, callback, secret, w.hub_url, w.topic_url, asked, w.failures, problem"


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


async def claim(db: Database, most: int, lease: float) -> list[Subscription]:
    rows = await db.by_key.fetch(
        f"""
        UPDATE websub w SET due_at = now() + make_interval(secs => $2)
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
    row = await db.row(f"SELECT {_COLUMNS} FROM websub w WHERE callback = $1", callback)
    return Subscription(*row) if row else None


async def hub_problem(db: Database, feed_id: int) -> str | None:
    """Why the feed's hub has not taken our subscription."""
    found: str | None = await db.value("SELECT problem FROM websub WHERE feed_id = $1", feed_id)
    return found


async def save(db: Database, subscription: Subscription, due_at: datetime | None) -> None:
    """A row that the trigger has made due in the meantime stays due."""
    await db.execute(
        """
        UPDATE websub SET (callback, secret, hub_url, topic_url, asked, failures, problem)
                        = ($2, $3, $4, $5, $6, $7, $8),
            due_at = CASE WHEN due_at <= now() THEN due_at ELSE $9 END
        WHERE feed_id = $1
        """,
        *astuple(subscription),
        due_at,
    )


async def start_trusting(db: Database, feed_id: int, until: datetime, interval: float) -> None:
    """The hub has confirmed, so a healthy feed's next poll can wait for `interval`."""

    async def trust(connection: Connection) -> None:
        if feed_id not in (await feeds.lock(connection, [feed_id])).values():
            return
        waits = await connection.fetchval(
            """
            UPDATE feeds SET pushed_until = $2 FROM poll_states WHERE id = $1 AND feed_id = $1
            RETURNING state = 'active' AND own_interval IS NULL AND polls > 0
            """,
            feed_id,
            until,
        )
        if waits:
            await feeds.replan(connection, feed_id, interval, PUSHED)

    await db.transaction(trust)


async def stop_trusting(db: Database, feed_id: int) -> None:
    await db.execute("UPDATE feeds SET pushed_until = NULL WHERE id = $1", feed_id)
