"""Hosts' records, and the holds that keep all requests from them."""

from collections.abc import Callable
from dataclasses import astuple, fields
from datetime import timedelta
from typing import Any

from youfeed.db.database import Connection, Database, under_host
from youfeed.errors import Cause, NotFound
from youfeed.fetch.rules.hosts import SIBLING_WINDOW, Decision, Hold, HostRecord
from youfeed.fetch.types import HoldCounts
from youfeed.units import FOREVER

_COLUMNS = ", ".join(field.name for field in fields(HostRecord))
_VALUES = ", ".join(f"${number}" for number in range(1, len(fields(HostRecord)) + 1))


async def update_host(
    db: Database, host: str, decide: Callable[[HostRecord], Decision]
) -> Hold | None:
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


async def refused_feeds(db: Database, host: str) -> list[int]:
    return await db.by_key.value("SELECT refused_feeds FROM hosts WHERE name = $1", host) or []


async def place_hold(db: Database, hold: Hold) -> None:
    await db.run(lambda connection: _insert(connection, hold))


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


async def lift_holds(db: Database, host: str) -> None:
    """End every stop and pause of a host and its subdomains, but for a subdomain's own opt-out."""

    async def delete(connection: Connection) -> None:
        covering = await connection.fetchval(
            """
            SELECT host FROM holds
            WHERE host = ANY(with_parents($1)) AND host <> $1 AND subdomains AND until > now()
            """,
            host,
        )
        if covering:
            raise NotFound(f"{host} is held as part of {covering}: unblock {covering}.")
        await connection.execute(
            f"DELETE FROM holds WHERE {under_host('host', '$1')} AND (host = $1 OR cause <> $2)",
            host,
            Cause.OPTED_OUT,
        )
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


async def opted_out_under(db: Database, host: str) -> list[str]:
    rows = await db.fetch(
        f"SELECT host FROM holds WHERE {under_host('host', '$1')} AND cause = $2 ORDER BY host",
        host,
        Cause.OPTED_OUT,
    )
    return [row[0] for row in rows]


async def count_holds(db: Database) -> HoldCounts:
    rows = await db.fetch(
        """
        SELECT count(DISTINCT host) FILTER (WHERE until < $1),
               count(DISTINCT host) FILTER (WHERE until >= $1)
        FROM holds WHERE until > now()
        """,
        FOREVER,
    )
    return HoldCounts(*rows[0])


async def sweep_holds(db: Database) -> None:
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
