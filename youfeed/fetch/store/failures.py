"""Recent failures among the key-values, each under a hash of what failed."""

import json
from collections.abc import Sequence
from datetime import datetime

from youfeed.db.database import Connection, Database, Pool, as_json
from youfeed.errors import Cause
from youfeed.fetch.rules.failures import PastFailure
from youfeed.formats.links import feed_address
from youfeed.hashing import digest
from youfeed.urls import Url


def failure_key(url: Url) -> str:
    return f"failure {digest(feed_address(url).full)}"


async def recall_failures(db: Database, keys: Sequence[str]) -> list[PastFailure | None]:
    rows = await db.by_key.fetch(
        """
        SELECT name, value, expires_at FROM key_values WHERE name = ANY($1) AND expires_at > now()
        """,
        keys,
    )
    found = {}
    for name, value, until in rows:
        cause, status, at = json.loads(value)
        found[name] = PastFailure(Cause(cause), status, datetime.fromisoformat(at), until)
    return [found.get(key) for key in keys]


async def remember_failure(db: Pool | Connection, keys: Sequence[str], past: PastFailure) -> None:
    """One that is to be remembered for longer stands."""
    await db.execute(
        """
        INSERT INTO key_values SELECT name, $2, $3 FROM unnest($1::text[]) AS name ORDER BY name
        ON CONFLICT (name) DO UPDATE SET value = $2, expires_at = $3
        WHERE key_values.expires_at < $3
        """,
        list(set(keys)),
        as_json([past.cause, past.status, past.at.isoformat()]),
        past.until,
    )


async def forget_failures(db: Database, keys: Sequence[str]) -> None:
    await db.execute("DELETE FROM key_values WHERE name = ANY($1)", keys)


async def remember_refusal(
    db: Pool | Connection,
    urls: Sequence[Url],
    cause: Cause,
    *,
    status: int | None,
    at: datetime,
    until: datetime,
) -> None:
    """For a feed that is being erased: no user has it asked for before `until`, or `FOREVER`."""
    await remember_failure(db, list(map(failure_key, urls)), PastFailure(cause, status, at, until))
