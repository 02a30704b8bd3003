"""Copies of robots.txt, reduced to what they say to our token."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from youfeed.store.database import Database


class RobotsCopy(NamedTuple):
    # The last good copy, and when it was read.
    rules: str | None = None
    fetched_at: datetime | None = None
    # The failures since then.
    failures: int | None = None
    problem: str | None = None
    retry_at: datetime | None = None


async def save(db: Database, token: str, origins: Sequence[str], copy: RobotsCopy) -> None:
    await db.by_key.execute(
        """
        INSERT INTO robots
        SELECT origin, $2, $3, $4, $5, $6, $7 FROM unnest($1::text[]) AS origin ORDER BY origin
        ON CONFLICT (origin, token) DO UPDATE
        SET (rules, fetched_at, failures, problem, retry_at) = ($3, $4, $5, $6, $7)
        """,
        list(set(origins)),
        token,
        *copy._replace(failures=copy.failures or 0),
    )
