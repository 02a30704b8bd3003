"""Small shared values by name: the API token, discoveries' answers, slow requests' results."""

import json
import secrets
from typing import Any

from youfeed.db.database import Database, as_json


async def get(db: Database, name: str) -> Any:
    value = await db.value(
        "SELECT value FROM key_values WHERE name = $1 AND coalesce(expires_at > now(), true)",
        name,
    )
    return value and json.loads(value)


async def put(db: Database, name: str, value: object, lifetime: float | None = None) -> None:
    await db.execute(
        """
        INSERT INTO key_values VALUES ($1, $2, now() + make_interval(secs => $3))
        ON CONFLICT (name) DO UPDATE SET value = $2, expires_at = excluded.expires_at
        """,
        name,
        as_json(value),
        lifetime,
    )


async def delete(db: Database, name: str) -> None:
    await db.execute("DELETE FROM key_values WHERE name = $1", name)


async def api_token(db: Database) -> str:
    await db.execute(
        "INSERT INTO key_values VALUES ('api token', $1) ON CONFLICT DO NOTHING",
        as_json(secrets.token_hex(24)),
    )
    return str(await get(db, "api token"))


async def sweep(db: Database) -> None:
    await db.execute("DELETE FROM key_values WHERE expires_at < now()")
