"""A user's alerts."""

import json
from collections.abc import Callable, Collection
from typing import Any

from youfeed import changes, users
from youfeed.alerts.types import MAX_ALERTS, Alert, Key
from youfeed.db.database import Connection, Database, Pool
from youfeed.errors import OverLimit


async def add(db: Database, user: str, q: str, folder: str | None, keys: Collection[Key]) -> Alert:
    async def insert(connection: Connection) -> Alert:
        await users.lock_user(connection, user)
        if len(await list_alerts(connection, user)) >= MAX_ALERTS:
            raise OverLimit(
                "too_many_alerts", f"A user may have at most {MAX_ALERTS} alerts: remove one first."
            )
        alert_id = await connection.fetchval(
            f"""
            WITH added AS (
                INSERT INTO alerts (user_id, q, folder, made_in)
                VALUES ($1, $2, $3, {changes.NEXT_ID}) RETURNING id
            )
            INSERT INTO alert_keys
            SELECT id, $1, key.* FROM added, unnest($4::text[], $5::text[]) AS key
            RETURNING alert_id
            """,
            *(user, q, folder, *zip(*keys, strict=True)),
        )
        return Alert(alert_id, q, folder)

    return await db.transaction(insert)


async def list_alerts(db: Pool | Connection, user: str) -> list[Alert]:
    """Oldest first."""
    rows = await db.fetch("SELECT id, q, folder FROM alerts WHERE user_id = $1 ORDER BY id", user)
    return [Alert(*row) for row in rows]


async def remove(db: Database, user: str, alert_id: int) -> bool:
    sql = "DELETE FROM alerts WHERE user_id = $1 AND id = $2"
    return bool(await db.execute(sql, user, alert_id))


async def refile(connection: Connection, user: str, renamed: Callable[[str], str]) -> None:
    """In the transaction that renames one of the user's folders."""
    for alert in await list_alerts(connection, user):
        if alert.folder and (folder := renamed(alert.folder)) != alert.folder:
            sql = "UPDATE alerts SET folder = $2 WHERE id = $1"
            await connection.execute(sql, alert.id, folder)


async def export(connection: Connection, user: str) -> dict[str, Any]:
    """All that this feature holds about the user, as plain values."""
    fired = await connection.fetch(
        """
        SELECT alert_id, entry_id, fired_at FROM alerts JOIN firings ON alert_id = id
        WHERE user_id = $1 ORDER BY fired_at, entry_id, alert_id
        """,
        user,
    )
    waiting = await connection.fetch(
        """
        SELECT DISTINCT ON (since, entry_id, alert_id) body FROM outbox
        WHERE user_id = $1 ORDER BY since, entry_id, alert_id
        """,
        user,
    )
    return {
        "alerts": await list_alerts(connection, user),
        "fired_alerts": [dict(row.items()) for row in fired],
        "undelivered_alerts": [json.loads(row[0])["data"] for row in waiting],
    }


async def erase(connection: Connection, user: str) -> None:
    """In the caller's transaction. What the alerts fired goes with them, delivered or not."""
    await connection.execute("DELETE FROM alerts WHERE user_id = $1", user)
