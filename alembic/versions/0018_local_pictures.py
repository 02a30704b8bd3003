"""Wrong passwords are counted in memory, jobs have leases, and no picture is at a local address."""

import os
from ipaddress import ip_network

from alembic import op
from sqlalchemy import text

from youfeed.fetch.resolver import may_embed

revision = "0018"
down_revision = "0017"

ADDRESSES = [
    ("entries", "image_url"),
    ("feeds", "icon_url"),
    ("feeds", "page_icon_url"),
    ("discovered_urls", "icon_url"),
]
ORIGIN = "substring({} FROM '^[^/]*/?[^/]*/?[^/]*')"
FILES = "jsonb_array_elements(enclosures) WITH ORDINALITY AS files (file, place)"


def upgrade() -> None:
    op.execute("DROP TABLE sign_in_attempts")
    op.execute(
        """
        UPDATE key_values SET value = '{"pending_until": 0}'
        WHERE name LIKE 'job %' AND value::text = '"pending"'
        """
    )
    for table, column in ADDRESSES:
        origin = ORIGIN.format(column)
        for_local(origin, table, f"UPDATE {table} SET {column} = NULL WHERE {origin} = ANY(:local)")
    origin = ORIGIN.format("file ->> 0")
    for_local(
        origin,
        f"entries, {FILES}",
        f"""
        UPDATE entries SET enclosures = (
            SELECT jsonb_agg(file ORDER BY place) FROM {FILES} WHERE {origin} <> ALL(:local)
        ) WHERE EXISTS (SELECT FROM {FILES} WHERE {origin} = ANY(:local))
        """,
    )


def for_local(origin: str, rows: str, update: str) -> None:
    """Each origin is judged once, and most databases have none to put right."""
    networks = os.environ.get("YOUFEED_ALLOW_NETWORKS", "").lower().replace(",", " ").split()
    allowed = tuple(ip_network(network, strict=False) for network in networks if network != "none")
    origins = op.get_bind().scalars(text(f"SELECT DISTINCT {origin} FROM {rows}"))
    if local := [one for one in origins if one and not may_embed(one, allowed)]:
        op.get_bind().execute(text(update), {"local": local})
