"""Our subscriptions at WebSub hubs. A trigger makes a row due when its feed's needs change."""

from dataclasses import astuple, dataclass
from datetime import datetime

from youfeed.db.database import Database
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


async def problem(db: Database, feed_id: int) -> str | None:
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
    await db.execute(
        """
        UPDATE feeds SET pushed_until = $2,
            (due_at, interval_seconds, interval_basis) = (
                SELECT CASE WHEN waits THEN last_polled_at + make_interval(secs => $3)
                            ELSE due_at END,
                       CASE WHEN waits THEN $3 ELSE interval_seconds END,
                       CASE WHEN waits THEN $4 ELSE interval_basis END
                FROM (SELECT state = 'active' AND own_interval IS NULL AND polls > 0) AS s (waits)
            )
        WHERE id = $1
        """,
        feed_id,
        until,
        interval,
        PUSHED,
    )


async def stop_trusting(db: Database, feed_id: int) -> None:
    await db.execute("UPDATE feeds SET pushed_until = NULL WHERE id = $1", feed_id)
