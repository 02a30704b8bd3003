"""The operator's webhooks: adding, listing and removing them, and how far each has been told."""

import secrets
from base64 import b64encode
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from youfeed.db.connector import Connection
from youfeed.db.database import Database
from youfeed.entries import changes
from youfeed.entries.changes import Cursor
from youfeed.errors import NotFound, OverLimit
from youfeed.urls import Url, masked

MAX_WEBHOOKS = 20


class Event(StrEnum):
    """A message's `type`."""

    CHANGES = "changes"
    ALERT = "alert"


# Of `webhooks w`: when the first change after its cursor happened. A row without a number yet
# will get one after every cursor.
BEHIND_SINCE = f"""
    CASE WHEN '{Event.CHANGES}' = ANY(w.events) THEN coalesce(
        (SELECT at FROM changes WHERE number >= w.number ORDER BY number LIMIT 1),
        (SELECT min(at) FROM changes WHERE number IS NULL)
    ) END
"""
_WAITING_SINCE = f"""
    least({BEHIND_SINCE}, (SELECT since FROM outbox WHERE webhook_id = w.id ORDER BY id LIMIT 1))
"""
_IS_RESTED = "(retry_at IS NULL OR retry_at <= now())"


@dataclass(frozen=True)
class NewWebhook:
    """The only value that shows the secret."""

    id: int
    url: str
    events: list[Event]
    secret: str


@dataclass(frozen=True)
class Webhook:
    id: int
    # Without its password or token.
    url: str
    events: list[Event]
    # The age of the oldest thing that it has yet to be told, or 0.
    lag_seconds: float
    # In a row: 0 once a delivery has succeeded, while the last error stays.
    failures: int
    next_attempt_at: datetime | None
    last_error: str | None
    last_error_at: datetime | None
    last_delivered_at: datetime | None


@dataclass(frozen=True)
class Receiver:
    """What it takes to send to a webhook."""

    id: int
    url: Url = field(repr=False)
    secret: str = field(repr=False)
    failures: int


async def add_webhook(db: Database, address: str, wanted: Collection[Event]) -> NewWebhook:
    """It is told of what happens from now on. The address is the operator's, so any will do."""
    url, events = Url.parse(address).full, [event for event in Event if event in wanted]
    secret = "whsec_" + b64encode(secrets.token_bytes(32)).decode()
    start = await changes.present(db)

    async def insert(connection: Connection) -> int:
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('youfeed webhooks'))")
        if await connection.fetchval("SELECT count(*) FROM webhooks") >= MAX_WEBHOOKS:
            raise OverLimit(
                "too_many_webhooks", f"There may be at most {MAX_WEBHOOKS} webhooks: remove one."
            )
        webhook_id: int = await connection.fetchval(
            f"""
            INSERT INTO webhooks (url, events, secret, number, "offset", made_in)
            VALUES ($1, $2, $3, $4, $5, {changes.NEXT_ID}) RETURNING id
            """,
            url,
            events,
            secret,
            *start,
        )
        return webhook_id

    return NewWebhook(await db.transaction(insert), url, events, secret)


async def remove_webhook(db: Database, webhook_id: int) -> None:
    """With all that it has yet to be sent."""
    if not await db.execute("DELETE FROM webhooks WHERE id = $1", webhook_id):
        raise NotFound(f"There is no webhook {webhook_id}.").with_hint(
            "`youfeed webhooks` lists them."
        )


async def list_webhooks(db: Database) -> list[Webhook]:
    rows = await db.fetch(
        f"""
        SELECT id, url, events,
               round(greatest(extract(epoch FROM now() - {_WAITING_SINCE}), 0), 1)::float8,
               failures, retry_at, last_error, last_error_at, last_delivered_at
        FROM webhooks w ORDER BY id
        """
    )
    return [
        Webhook(webhook_id, masked(url), list(map(Event, events)), *progress)
        for webhook_id, url, events, *progress in rows
    ]


async def which_are_due(db: Database) -> dict[int, bool]:
    """For each webhook, whether it has something to be told and is not backing off."""
    rows = await db.by_key.fetch(
        f"SELECT id, {_IS_RESTED} AND {_WAITING_SINCE} IS NOT NULL FROM webhooks w ORDER BY id"
    )
    return {row[0]: row[1] for row in rows}


async def receiver(db: Database, webhook_id: int) -> Receiver | None:
    """None if it has been removed, or has failed in another process a moment ago."""
    row = await db.by_key.row(
        f"SELECT url, secret, failures FROM webhooks WHERE id = $1 AND {_IS_RESTED}", webhook_id
    )
    return Receiver(webhook_id, Url.parse(row[0]), row[1], row[2]) if row else None


async def cursor_of(db: Database, webhook_id: int) -> Cursor | None:
    """None unless it takes changes and there are some after its cursor."""
    row = await db.by_key.row(
        f'SELECT number, "offset" FROM webhooks w WHERE id = $1 AND {BEHIND_SINCE} IS NOT NULL',
        webhook_id,
    )
    return Cursor(*row) if row else None


async def note_failure(db: Database, webhook_id: int, error: str, wait: float) -> None:
    await db.by_key.execute(
        """
        UPDATE webhooks SET failures = failures + 1, last_error = $2, last_error_at = now(),
            retry_at = now() + make_interval(secs => $3)
        WHERE id = $1
        """,
        webhook_id,
        error,
        wait,
    )
