"""The API's keys, by their hashes."""

from youfeed.admin.types import Key, Scope
from youfeed.db.database import Database


async def insert(db: Database, name: str, scope: Scope, key_hash: bytes) -> bool:
    """False if the name is taken."""
    sql = "INSERT INTO api_keys (name, scope, hash) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
    return bool(await db.execute(sql, name, scope, key_hash))


async def delete(db: Database, name: str) -> bool:
    return bool(await db.execute("DELETE FROM api_keys WHERE name = $1", name))


async def listing(db: Database) -> list[Key]:
    rows = await db.fetch("SELECT name, scope, created_at FROM api_keys ORDER BY name")
    return [Key(name, Scope(scope), created_at) for name, scope, created_at in rows]


async def scope_of(db: Database, key_hash: bytes) -> Scope | None:
    scope = await db.value("SELECT scope FROM api_keys WHERE hash = $1", key_hash)
    return Scope(scope) if scope else None
