"""Copies of robots.txt, reduced to what they say to our token."""

from datetime import datetime
from typing import NamedTuple

from youfeed.db.database import Database


class RobotsCopy(NamedTuple):
    # The last good copy, and when it was read.
    rules: str | None = None
    fetched_at: datetime | None = None
    # The failures since then.
    failures: int | None = None
    problem: str | None = None
    retry_at: datetime | None = None


async def save(db: Database, token: str, copies: list[tuple[str, RobotsCopy]]) -> list[None]:
    """`copies` are pairs of origin and copy."""
    rows = [(origin, *copy) for origin, copy in sorted(dict(copies).items())]
    await db.by_key.execute(
        """
        INSERT INTO robots
        SELECT origin, $1, rules, fetched_at, coalesce(failures, 0), problem, retry_at FROM unnest(
            $2::text[], $3::text[], $4::timestamptz[], $5::bigint[], $6::text[], $7::timestamptz[]
        ) AS copies (origin, rules, fetched_at, failures, problem, retry_at)
        ON CONFLICT (origin, token) DO UPDATE
        SET (rules, fetched_at, failures, problem, retry_at) = (
            excluded.rules, excluded.fetched_at, excluded.failures, excluded.problem,
            excluded.retry_at
        )
        """,
        token,
        *zip(*rows, strict=True),
    )
    return [None] * len(copies)


async def outdate_robots(db: Database, origins: list[str]) -> None:
    """The next request reads the file again. The rules stay, as the last good copy."""
    await db.execute(
        "UPDATE robots SET fetched_at = NULL, retry_at = NULL WHERE origin = ANY($1)", origins
    )
