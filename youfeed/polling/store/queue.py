"""The feeds table as a work queue: claims under a lease."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from youfeed.db.database import Database
from youfeed.db.locks import new_lease
from youfeed.errors import REFUSALS
from youfeed.feeds.store.rows import FEED_COLUMNS, to_feed
from youfeed.model import Feed

_FREE = "(lease_until IS NULL OR lease_until < now())"
_IN_ROUND = "due_at <= $1 AND ($2::bigint[] IS NULL OR id = ANY($2))"
_NOT_HELD = "next_poll_at IS NOT NULL AND (held_until IS NULL OR held_until <= now())"


class Round(NamedTuple):
    """The feeds that one `youfeed poll` is to work through."""

    due_by: datetime
    ids: Sequence[int] | None = None


async def claim(db: Database, most: int, lease: float, only: Round | None = None) -> list[Feed]:
    rows = await db.by_key.fetch(
        f"""
        UPDATE feeds SET lease = $4, lease_until = now() + make_interval(secs => $5)
        WHERE id = ANY(ARRAY(
            SELECT id FROM feeds
            WHERE next_poll_at <= now() AND {_FREE} AND ($1::timestamptz IS NULL OR {_IN_ROUND})
            ORDER BY next_poll_at LIMIT $3
            FOR NO KEY UPDATE SKIP LOCKED
        ))
        RETURNING {FEED_COLUMNS}
        """,
        *(only or (None, None)),
        most,
        new_lease(),
        lease,
    )
    return [to_feed(row) for row in rows]


async def renew(db: Database, feeds: Sequence[Feed], lease: float) -> set[int]:
    """Returns the feeds that are still ours."""
    rows = await _update_leased(db, feeds, "lease_until = now() + make_interval(secs => $3)", lease)
    return set(rows)


async def release(db: Database, feeds: Sequence[Feed]) -> None:
    await _update_leased(db, feeds, "lease = NULL, lease_until = NULL")


async def begin_round(db: Database, ids: Sequence[int] | None, *, early: bool) -> Round:
    """Call feeds forward: those that are due or new, or with `early` all that are not resting."""
    now = db.now()
    wanted = "due_at <= $1 OR polls = 0 OR cause IS NULL OR cause <> ALL($3)"
    if not early:
        wanted = "due_at <= $1 AND queued_until IS NOT NULL OR polls = 0"
    await db.execute(
        f"""
        UPDATE feeds SET due_at = least(due_at, $1), queued_until = NULL
        WHERE ($2::bigint[] IS NULL OR id = ANY($2)) AND {_NOT_HELD} AND {_FREE}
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
        FROM feeds WHERE {_IN_ROUND} AND {_NOT_HELD}
          -- Always true of them, and lets indexes find them among a million.
          AND (next_poll_at <= now() OR queued_until IS NOT NULL)
        """,
        *only,
    )
    return rows[0][0], rows[0][1]


async def _update_leased(
    db: Database, feeds: Sequence[Feed], assignments: str, *arguments: object
) -> list[int]:
    rows = await db.by_key.fetch(
        f"""
        WITH ours AS (
            SELECT feeds.id FROM unnest($1::bigint[], $2::bigint[]) AS held (id, lease)
            JOIN feeds USING (id, lease) ORDER BY feeds.id FOR NO KEY UPDATE OF feeds
        )
        UPDATE feeds SET {assignments} FROM ours WHERE feeds.id = ours.id RETURNING feeds.id
        """,
        [feed.id for feed in feeds],
        [feed.lease for feed in feeds],
        *arguments,
    )
    return [row[0] for row in rows]
