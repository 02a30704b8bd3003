"""Hosts' records, and the holds that keep all requests from them."""

from collections.abc import Callable
from dataclasses import astuple, fields
from datetime import timedelta
from typing import Any

from youfeed.db.database import Connection, Database, under_host
from youfeed.errors import Cause, NotFound
from youfeed.fetch.rules.hosts import SIBLING_WINDOW, Hold, HostRecord, Outcome
from youfeed.model import FOREVER

_COLUMNS = ", ".join(field.name for field in fields(HostRecord))
_VALUES = ", ".join(f"${number}" for number in range(1, len(fields(HostRecord)) + 1))
# The feeds of a host come back this many seconds apart, or closer if they would overrun the band.
_RETURN_STEP = 3


async def update(db: Database, host: str, decide: Callable[[HostRecord], Outcome]) -> Hold | None:
    """Apply a decision to a host's record, and place the hold that it calls for."""

    async def apply(connection: Connection) -> Hold | None:
        rows = await connection.fetch(
            f"""
            INSERT INTO hosts (name) VALUES ($1) ON CONFLICT (name) DO UPDATE SET name = $1
            RETURNING {_COLUMNS}
            """,
            host,
        )
        values: list[Any] = [tuple(v) if isinstance(v, list) else v for v in rows[0]]
        record, hold = decide(HostRecord(*values))
        if hold:
            await _insert(connection, hold)
        await connection.execute(
            f"UPDATE hosts SET ({_COLUMNS}) = ({_VALUES}) WHERE name = $1", *astuple(record)
        )
        return hold

    return await db.by_key.transaction(apply)


async def place(db: Database, hold: Hold) -> None:
    await db.run(lambda connection: _insert(connection, hold))


async def show_on_feeds(db: Database, host: str, spread: float) -> int:
    """Copy the holds to the feeds of a host and its subdomains. Returns how many changed."""
    return await db.execute(_copy_holds(under_host("host", "$2")), spread, host)


async def show_on_these_feeds(connection: Connection, ids: list[int]) -> None:
    if await connection.fetchval("SELECT EXISTS (SELECT FROM holds)"):
        await connection.execute(_copy_holds("id = ANY($2)"), 0, ids)


async def throttled_children(db: Database, parent: str) -> int:
    since = db.now() - timedelta(seconds=SIBLING_WINDOW)
    return int(
        await db.value(
            """
            SELECT count(*) FROM hosts
            WHERE throttled_at > $2 AND substr(name, strpos(name, '.') + 1) = $1
            """,
            parent,
            since,
        )
    )


async def any_feed_worked(db: Database, host: str) -> bool:
    return bool(
        await db.value(
            """
            SELECT EXISTS (
                SELECT FROM feeds
                WHERE reverse('.' || host) = reverse('.' || $1) AND last_success_at IS NOT NULL
            )
            """,
            host,
        )
    )


async def lift(db: Database, host: str) -> None:
    """End every stop and pause of a host and its subdomains."""

    async def delete(connection: Connection) -> None:
        covering = await connection.fetchval(
            """
            SELECT host FROM holds
            WHERE host = ANY(with_parents($1)) AND host <> $1 AND subdomains AND until > now()
            """,
            host,
        )
        if covering:
            raise NotFound(
                f"{host} is held as part of {covering}: run `youfeed unblock {covering}`."
            )
        await connection.execute(f"DELETE FROM holds WHERE {under_host('host', '$1')}", host)
        await connection.execute(
            f"""
            UPDATE hosts SET pauses = 0, paused_until = NULL, throttled_at = NULL,
                             refused_feeds = '{{}}', rests = 0, resting_until = NULL
            WHERE {under_host("name", "$1")}
            """,
            host,
        )
        # A 429 on robots.txt would otherwise keep us out for longer than its pause.
        await connection.execute(
            f"""
            UPDATE robots SET retry_at = NULL, failures = 0
            WHERE retry_at IS NOT NULL
              AND {under_host("substring(origin FROM '//([^:]+)')", "$1")}
            """,
            host,
        )

    await db.transaction(delete)


async def active(db: Database, host: str | None = None) -> list[dict[str, Any]]:
    """The holds in force: all of them, or those that cover `host`."""
    rows = await db.fetch(
        f"""
        SELECT host, CASE WHEN until = $2 THEN 'blocked' ELSE 'paused' END AS state, cause,
               subdomains, nullif(until, $2) AS until, reason,
               (SELECT count(*) FROM feeds f
                WHERE {under_host("f.host", "h.host")} AND (subdomains OR f.host = h.host)
                  AND followers > 0) AS feeds
        FROM holds h
        WHERE until > now()
          AND ($1::text IS NULL OR host = $1 OR subdomains AND host = ANY(with_parents($1)))
        ORDER BY host, h.until DESC
        """,
        host,
        FOREVER,
    )
    return [dict(row) for row in rows]


async def clear_expired(db: Database) -> None:
    """Nothing waits for this, but it puts the end of a pause on the change stream."""
    await db.by_key.execute(
        """
        UPDATE feeds SET held_until = NULL, hold_cause = NULL, hold_reason = NULL
        WHERE id = ANY(ARRAY(
            SELECT id FROM feeds WHERE held_until <= now() FOR NO KEY UPDATE SKIP LOCKED
        ))
        """
    )
    await db.execute("DELETE FROM holds WHERE until <= now()")


async def _insert(connection: Connection, hold: Hold) -> None:
    await connection.execute(
        """
        INSERT INTO holds (host, cause, until, reason, subdomains) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (host, cause, subdomains) DO UPDATE SET until = $3, reason = $4
        WHERE holds.until < $3
        """,
        *hold,
    )


def _copy_holds(selection: str) -> str:
    return f"""
    WITH chosen AS (
        SELECT id, host, due_at FROM feeds WHERE {selection} ORDER BY id FOR NO KEY UPDATE
    ), held AS (
        SELECT id, hold.*, (row_number() OVER (PARTITION BY hold.host ORDER BY due_at) - 1)
               * least({_RETURN_STEP}, $1::float8 / count(*) OVER (PARTITION BY hold.host)) AS place
        FROM chosen LEFT JOIN LATERAL (
            SELECT * FROM holds
            WHERE holds.host = ANY(with_parents(chosen.host)) AND until > now()
              AND (subdomains OR holds.host = chosen.host)
            ORDER BY cause = '{Cause.OPTED_OUT}' DESC, until DESC LIMIT 1
        ) AS hold ON true
    )
    UPDATE feeds SET held_until = until, hold_cause = held.cause, hold_reason = held.reason,
        queued_until = CASE WHEN until < '9000-01-01' THEN until + make_interval(secs => place) END
    FROM held
    WHERE feeds.id = held.id
      AND (held_until, hold_cause) IS DISTINCT FROM (until, held.cause)
    """
