"""Removing an alert so that it can be put back."""

from typing import Any

from youfeed.alerts.alerts import add_alert
from youfeed.db.database import Database

_FIRINGS_PUT_BACK = 1000


async def take_out(db: Database, user: str, alert_id: int) -> dict[str, Any]:
    """Removes an alert if it is there, and returns the arguments of `put_back`."""
    rows = await db.fetch(
        """
        DELETE FROM alerts WHERE user_id = $1 AND id = $2 RETURNING q, folder, (
            SELECT jsonb_agg(latest)::text FROM (
                SELECT * FROM firings WHERE alert_id = $2 ORDER BY fired_at DESC LIMIT $3
            ) AS latest
        ) AS fired
        """,
        user,
        alert_id,
        _FIRINGS_PUT_BACK,
    )
    return dict(rows[0].items()) if rows else {}


async def put_back(db: Database, user: str, q: str, folder: str | None, fired: str | None) -> None:
    """Under a new id, with what it had last fired for. Nothing is sent again."""
    await add_alert(db, user, q, folder)
    await db.execute(
        """
        INSERT INTO firings SELECT old.* FROM alerts a, jsonb_array_elements($4::jsonb) AS kept,
        jsonb_populate_record(NULL::firings, kept || jsonb_build_object('alert_id', a.id)) AS old
        WHERE a.user_id = $1 AND a.q = $2 AND a.folder IS NOT DISTINCT FROM $3
          AND EXISTS (SELECT FROM entries WHERE id = old.entry_id)
        ON CONFLICT DO NOTHING
        """,
        *(user, q, folder, fired),
    )
