"""What an alert fired for is read by its user, and a webhook's message has at most 64 KiB."""

import json
from typing import Any

from alembic import op
from sqlalchemy import text

from youfeed.display import pack

revision = "0029"
down_revision = "0028"

MAX_BODY = 64 * 1024
# Where a page began is not stored, so this is a place in the log that is surely not after it.
TOO_LARGE = f"""
    SELECT webhook_id, id, since, body, coalesce((
        SELECT min(number) FROM changes WHERE at >= since - interval '5 minutes'
    ), 0) AS start
    FROM outbox WHERE event = 'changes' AND octet_length(body) > {MAX_BODY} ORDER BY id
"""
DELETE = "DELETE FROM outbox WHERE webhook_id = :webhook_id AND id = :id"
# A webhook has one page waiting at most, so no later page gets before these.
INSERT = """
    INSERT INTO outbox (webhook_id, event, since, body)
    VALUES (:webhook_id, 'changes', :since, :part)
"""
LISTS = ("entries", "deleted", "feeds")


def parts(message: dict[str, Any], start: str) -> list[str]:
    """Only the last has the page's cursor, as going on from it would miss the later parts."""
    body, page = json.dumps(message, ensure_ascii=False), message["data"]
    things = [(name, thing) for name in LISTS for thing in page[name]]
    if len(body.encode()) <= MAX_BODY or len(things) < 2:
        return [body]
    middle, found = len(things) // 2, []
    for half, cursor in ((things[:middle], start), (things[middle:], page["next_cursor"])):
        lists = {name: [thing for kind, thing in half if kind == name] for name in LISTS}
        found += parts(message | {"data": lists | {"next_cursor": cursor}}, start)
    return found


def upgrade() -> None:
    op.execute("CREATE INDEX firings_latest ON firings (alert_id, entry_id)")
    db = op.get_bind()
    for row in db.execute(text(TOO_LARGE)).mappings().all():
        db.execute(text(DELETE), dict(row))
        for part in parts(json.loads(row["body"]), pack(b"ch", row["start"], 0)):
            db.execute(text(INSERT), {**row, "part": part})
