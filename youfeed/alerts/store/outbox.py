"""Messages that wait to be delivered.

A message is stored before it is first sent, so that every process and every retry sends the same
bytes under the same key. Changes wait in the log, and come here a page at a time.
"""

from collections.abc import Sequence

from youfeed import entries
from youfeed.alerts.store.webhooks import BEHIND_SINCE
from youfeed.alerts.types import Candidate, Event, Message
from youfeed.changes import Cursor
from youfeed.db.database import Connection, Database


async def first(db: Database, webhook_id: int) -> Message | None:
    row = await db.by_key.row(
        "SELECT id, key, event, body FROM outbox WHERE webhook_id = $1 ORDER BY turn, id LIMIT 1",
        webhook_id,
    )
    return Message(row[0], row[1], Event(row[2]), row[3]) if row else None


async def add_page(
    db: Database, webhook_id: int, start: Cursor, end: Cursor, body: str | None
) -> None:
    """Advance the cursor over a page, unless another process has. An empty page has no body."""
    await db.by_key.execute(
        f"""
        WITH behind AS (
            SELECT id, {BEHIND_SINCE} AS since FROM webhooks w
            WHERE id = $1 AND (number, "offset") = ($2, $3) FOR NO KEY UPDATE
        ), advanced AS (
            UPDATE webhooks w SET number = $4, "offset" = $5 FROM behind WHERE w.id = behind.id
        )
        INSERT INTO outbox (webhook_id, event, since, body)
        SELECT id, '{Event.CHANGES}', coalesce(since, now()), $6 FROM behind
        WHERE $6::text IS NOT NULL
        """,
        *(webhook_id, *start, *end, body),
    )


async def add_alerts(
    connection: Connection, fired: Sequence[Candidate], bodies: Sequence[str]
) -> None:
    """For every webhook that takes alerts and is older than the entry.

    A message gets the turn after its user's last, or else after the one being sent. So a user
    with thousands waiting holds up another's by a message or two.
    """
    await connection.execute(
        f"""
        WITH listening AS MATERIALIZED (
            SELECT id, made_in, (SELECT min(turn) FROM outbox WHERE webhook_id = w.id) AS turn
            FROM webhooks w WHERE '{Event.ALERT}' = ANY(events) FOR KEY SHARE
        )
        INSERT INTO outbox (webhook_id, event, since, alert_id, entry_id, body, user_id, turn)
        SELECT w.id, '{Event.ALERT}', now(), alert_id, entry_id, body, owner, greatest(0, w.turn, (
            SELECT max(turn) FROM outbox WHERE user_id = owner AND webhook_id = w.id
        )) + row_number() OVER (PARTITION BY w.id, owner ORDER BY place)
        FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[])
             WITH ORDINALITY AS fired (alert_id, entry_id, body, owner, place)
        JOIN entries e ON e.id = entry_id JOIN listening w ON w.made_in < e.added_in ORDER BY place
        """,
        [one.alert_id for one in fired],
        [one.entry_id for one in fired],
        bodies,
        [one.user for one in fired],
    )


async def carry_over(connection: Connection, feed_id: int, survivor: int) -> None:
    """In a merge of feeds, so that a waiting alert is not deleted with its entry's double."""
    doubles = await entries.doubles(connection, feed_id, survivor)
    await connection.execute(
        """
        UPDATE outbox SET entry_id = kept
        FROM unnest($1::bigint[], $2::bigint[]) AS double (id, kept) WHERE entry_id = double.id
        """,
        list(doubles),
        list(doubles.values()),
    )


async def deleted_among(
    db: Database, entry_ids: Sequence[int], feed_ids: Sequence[int]
) -> tuple[list[int], list[int]]:
    [row] = await db.by_key.fetch(
        """
        SELECT ARRAY(
            SELECT told FROM unnest($1::bigint[]) AS told
            WHERE NOT EXISTS (SELECT FROM entries WHERE id = told)
        ), ARRAY(
            SELECT told FROM unnest($2::bigint[]) AS told
            WHERE NOT EXISTS (SELECT FROM feeds WHERE id = told)
              AND NOT EXISTS (SELECT FROM old_ids WHERE id = told)
        )
        """,
        entry_ids,
        feed_ids,
    )
    return row[0], row[1]


async def reword(db: Database, webhook_id: int, message: Message, body: str) -> None:
    """It keeps its place, and gets a new key."""
    await db.by_key.execute(
        "UPDATE outbox SET body = $4, key = DEFAULT WHERE (webhook_id, id, key) = ($1, $2, $3)",
        *(webhook_id, message.id, message.key, body),
    )


async def note_delivery(db: Database, webhook_id: int, message: Message) -> None:
    # Losing this to a crash only repeats a delivery, so it does not wait for the disk.
    await db.by_key.execute(
        """
        WITH delivered AS (DELETE FROM outbox WHERE (webhook_id, id) = ($1, $2))
        UPDATE webhooks SET failures = 0, retry_at = NULL, last_delivered_at = now()
        WHERE id = $1 RETURNING set_config('synchronous_commit', 'off', true)
        """,
        webhook_id,
        message.id,
    )
