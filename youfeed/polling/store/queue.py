"""The feeds' poll states as a work queue: claims under a lease."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from youfeed import feeds
from youfeed.db.database import Connection, Database, outlasting_outage
from youfeed.db.locks import new_lease
from youfeed.errors import REFUSALS, Cause
from youfeed.feeds import Feed
from youfeed.formats.types import Kind
from youfeed.units import FOREVER

_FREE = "(lease_until IS NULL OR lease_until < now())"
_IN_ROUND = "due_at <= $1 AND ($2::bigint[] IS NULL OR feed_id = ANY($2))"
_NOT_HELD = "next_poll_at IS NOT NULL AND (held_until IS NULL OR held_until <= now())"


class Round(NamedTuple):
    """The feeds that one `youfeed poll` is to work through."""

    due_by: datetime
    ids: Sequence[int] | None = None


async def claim(db: Database, most: int, lease: float, only: Round | None = None) -> list[Feed]:
    await db.require_room()
    ours = new_lease()
    sql = f"""
        UPDATE poll_states SET lease = $4, lease_until = now() + make_interval(secs => $5)
        WHERE feed_id = ANY(ARRAY(
            SELECT feed_id FROM poll_states
            WHERE next_poll_at <= now() AND {_FREE} AND ($1::timestamptz IS NULL OR {_IN_ROUND})
            ORDER BY next_poll_at LIMIT $3
            FOR NO KEY UPDATE SKIP LOCKED
        ))
        RETURNING feed_id
        """
    # In a transaction, or a frozen server would make the claim on waking, for nobody.
    rows = await db.by_key.transaction(
        lambda connection: connection.fetch(sql, *(only or (None, None)), most, ours, lease)
    )
    # Read afterwards: a join above could pair the newest state with an older address or setting.
    ids = [row[0] for row in rows]
    claimed = await outlasting_outage(feeds.by_ids, db.by_key, ids) if ids else []
    return sorted(
        (feed for feed in claimed if feed.poll.lease == ours),
        key=lambda feed: feed.poll.queued_until or feed.poll.due_at or FOREVER,
    )


async def claim_fetched(
    connection: Connection, feed_id: int, kind: Kind, lease: float
) -> Feed | None:
    """Claim a locked feed to store a response that `add` has just had, if nothing forbids it."""
    is_ours = await connection.fetchval(
        f"""
        UPDATE poll_states SET lease = $2, lease_until = now() + make_interval(secs => $3)
        WHERE feed_id = $1 AND due_at IS NOT NULL AND {_FREE}
          AND hold_cause IS DISTINCT FROM '{Cause.OPTED_OUT}'
        RETURNING true
        """,
        feed_id,
        new_lease(),
        lease,
    )
    if not is_ours:
        return None
    await connection.execute(
        """
        UPDATE feeds SET kind = $2 FROM poll_states
        WHERE id = $1 AND feed_id = $1 AND kind <> $2 AND last_success_at IS NULL
        """,
        feed_id,
        kind,
    )
    return (await feeds.by_ids(connection, [feed_id]))[0]


async def renew(db: Database, claimed: Sequence[Feed], lease: float) -> set[int]:
    """Returns the feeds that are still ours."""
    rows = await _update_leased(
        db, claimed, "lease_until = now() + make_interval(secs => $3)", lease
    )
    return set(rows)


async def release(db: Database, claimed: Sequence[Feed]) -> None:
    await _update_leased(db, claimed, "lease = NULL, lease_until = NULL")


async def begin_round(db: Database, ids: Sequence[int] | None, *, early: bool) -> Round:
    """Call feeds forward: those that are due or new, or with `early` all that are not resting."""
    now = db.now()
    wanted = "due_at <= $1 OR polls = 0 OR cause IS NULL OR cause <> ALL($3)"
    if not early:
        wanted = "due_at <= $1 AND queued_until IS NOT NULL OR polls = 0"
    await db.execute(
        f"""
        UPDATE poll_states SET due_at = least(due_at, $1), queued_until = NULL
        WHERE ($2::bigint[] IS NULL OR feed_id = ANY($2)) AND {_NOT_HELD} AND {_FREE}
          AND next_poll_at > $1 AND ({wanted})
        """,
        now,
        ids,
        *([list(REFUSALS)] if early else []),
    )
    return Round(now, ids)


async def remaining(db: Database, only: Round) -> tuple[int, int]:
    """How many of a round's feeds are waiting, and how many are being polled."""
    rows = await db.fetch(
        f"""
        SELECT count(*) FILTER (WHERE {_FREE}), count(*) FILTER (WHERE NOT {_FREE})
        FROM poll_states WHERE {_IN_ROUND} AND {_NOT_HELD}
          -- Always true of them, and lets indexes find them among a million.
          AND (next_poll_at <= now() OR queued_until IS NOT NULL)
        """,
        *only,
    )
    return rows[0][0], rows[0][1]


async def _update_leased(
    db: Database, claimed: Sequence[Feed], assignments: str, *arguments: object
) -> list[int]:
    rows = await db.by_key.fetch(
        f"""
        WITH ours AS (
            SELECT feed_id AS id FROM unnest($1::bigint[], $2::bigint[]) AS held (feed_id, lease)
            JOIN poll_states p USING (feed_id, lease) ORDER BY feed_id FOR NO KEY UPDATE OF p
        )
        UPDATE poll_states SET {assignments} FROM ours WHERE feed_id = id RETURNING id
        """,
        [feed.id for feed in claimed],
        [feed.poll.lease for feed in claimed],
        *arguments,
    )
    return [row[0] for row in rows]
