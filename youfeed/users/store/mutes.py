"""The queries whose entries a user does not want to see."""

from collections.abc import Collection, Sequence

from youfeed.db.database import Connection, Pool
from youfeed.entries.rules.search import check_kept
from youfeed.errors import OverLimit
from youfeed.users.types import MAX_MUTES


async def mutes(db: Pool | Connection, user: str) -> list[str]:
    rows = await db.fetch("SELECT queries FROM mutes WHERE user_id = $1", user)
    return rows[0][0] if rows else []


async def mutes_by_user(db: Pool | Connection, users: Collection[str]) -> dict[str, list[str]]:
    """Of those who have any."""
    rows = await db.fetch("SELECT user_id, queries FROM mutes WHERE user_id = ANY($1)", list(users))
    return {row[0]: row[1] for row in rows}


async def set_mutes(db: Pool, user: str, queries: Sequence[str]) -> list[str]:
    """Replaces them all. Returns them as stored, without blanks and repeats."""
    kept = list(dict.fromkeys(filter(None, (" ".join(query.split()) for query in queries))))
    if len(kept) > MAX_MUTES:
        raise OverLimit("too_many_mutes", f"A user may have at most {MAX_MUTES} mutes.")
    for query in kept:
        check_kept(query)
    if kept:
        sql = "INSERT INTO mutes VALUES ($1, $2) ON CONFLICT (user_id) DO UPDATE SET queries = $2"
        await db.execute(sql, user, kept)
    else:
        await db.execute("DELETE FROM mutes WHERE user_id = $1", user)
    return kept
