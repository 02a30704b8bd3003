"""The log of every request sent. A row is written with its turn, and completed afterwards."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import asyncpg

from youfeed.db.database import Connection, Database, under_host
from youfeed.fetch.types import LoggedRequest
from youfeed.urls import Url

LOG_KEPT = timedelta(days=14)
_PARTITIONS = 16
# Turns wait while rows are put back, and so many take a few tenths of a second.
_MOST_PUT_BACK = 20_000
# A shorter query, such as "feed=rss2", may be any feed's.
_SECRET_LENGTH = 12


class Completion(NamedTuple):
    host: str
    at: datetime
    status: int | None
    bytes: int
    duration: float
    error: str | None


def day_of(moment: str) -> str:
    return f"(floor(date_part('epoch', {moment}) / 86400)::int % {_PARTITIONS})::smallint"


async def complete(db: Database, completions: list[Completion]) -> list[None]:
    for day in {_partition(completion.at) for completion in completions}:
        await db.by_key.execute(
            f"""
            UPDATE requests_{day} AS r
            SET (status, bytes, duration, error) = (c.status, c.bytes, c.duration, c.error)
            FROM unnest(
                $1::text[], $2::timestamptz[], $3::smallint[], $4::bigint[], $5::real[], $6::text[]
            ) AS c (host, at, status, bytes, duration, error)
            WHERE reverse('.' || r.host) = reverse('.' || c.host) AND r.at = c.at
            """,
            *zip(*completions, strict=True),
        )
    return [None] * len(completions)


async def logged_requests(
    db: Database,
    host: str,
    since: datetime | None = None,
    until: datetime | None = None,
    last: int | None = None,
) -> list[LoggedRequest]:
    """Requests to a host and its subdomains, oldest first."""
    earliest = db.now() - LOG_KEPT
    rows = await db.fetch(
        f"""
        SELECT at AS time, host, address, method, url, purpose, status, bytes,
               round(duration::numeric, 3)::float8 AS duration, error
        FROM requests
        WHERE {under_host("host", "$1")} AND at >= $2 AND ($3::timestamptz IS NULL OR at <= $3)
        ORDER BY at DESC LIMIT $4
        """,
        host,
        max(since or earliest, earliest),
        until,
        last,
    )
    return [LoggedRequest(*row) for row in reversed(rows)]


async def erase_logged_paths(connection: Connection, urls: Sequence[Url]) -> None:
    """The rows stay, as webmasters were promised. Any scheme counts, and with or without www."""
    targets: dict[str, list[str]] = {}
    for url in urls:
        targets.setdefault(url.host.removeprefix("www."), []).append(url.target)
    for host, own in targets.items():
        # A redirect on the site, such as to a last slash, carries the secret to another row.
        await connection.execute(
            f"""
            UPDATE requests SET url = substring(url FROM '^[a-z]+://[^/]*') || '/[erased]'
            WHERE {under_host("host", "$1")} AND (
                rtrim(substring(url FROM '^[a-z]+://[^/]*(.*)'), '/') = ANY($2)
                OR substring(url FROM '[?](.*)') = ANY($3)
            )
            """,
            host,
            [target.rstrip("/") for target in own],
            [query for target in own if len(query := target.partition("?")[2]) >= _SECRET_LENGTH],
        )


async def expire_log(db: Database, now: datetime) -> None:
    """Empty the partitions whose day is over 14 days past."""
    cutoff = (now - LOG_KEPT).replace(hour=0, minute=0, second=0, microsecond=0)
    # Rows are appended, so a partition's first is as good as its oldest.
    firsts = " UNION ALL ".join(
        f"(SELECT day, at FROM requests_{day} LIMIT 1)" for day in range(_PARTITIONS)
    )
    for day, first in await db.fetch(firsts):
        if first < cutoff:
            # A backup is reading it. Turns must not queue behind us, so try next time.
            with suppress(asyncpg.LockNotAvailableError):
                if not await db.transaction(partial(_empty, day=day, cutoff=cutoff)):
                    await db.execute(f"DELETE FROM requests_{day} WHERE at < $1", cutoff)


async def _empty(connection: Connection, day: int, cutoff: datetime) -> bool:
    """False if too many of its rows must stay.

    After days without a service, the first new rows share a partition with a whole old day. They
    are put back, which is far cheaper than deleting the others one by one.
    """
    table = f"requests_{day}"
    await connection.execute(
        f"SET LOCAL lock_timeout = '200ms'; SET LOCAL enable_seqscan = off; LOCK TABLE {table}"
    )
    [(count, newer)] = await connection.fetch(
        f"SELECT count(*), json_agg(r) FROM (SELECT * FROM {table} WHERE at >= $1 LIMIT $2) AS r",
        cutoff,
        _MOST_PUT_BACK + 1,
    )
    if count > _MOST_PUT_BACK:
        return False
    await connection.execute(f"TRUNCATE {table}")
    await connection.execute(
        f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1)", newer
    )
    return True


def _partition(moment: datetime) -> int:
    return int(moment.timestamp() // 86400) % _PARTITIONS
