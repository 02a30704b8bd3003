"""A user's password, as a hash. The user's sessions hang on its row."""

from youfeed.db.database import Connection, Database


async def replace(db: Database, user: str, password_hash: bytes) -> None:
    async def write(connection: Connection) -> None:
        await connection.execute(
            """
            INSERT INTO user_passwords (user_id, hash) VALUES ($1, $2)
            ON CONFLICT (user_id) DO UPDATE SET hash = $2, created_at = now()
            """,
            user,
            password_hash,
        )
        await connection.execute("DELETE FROM sign_in_sessions WHERE user_id = $1", user)

    await db.transaction(write)


async def lock_if_right(connection: Connection, user: str, password_hash: bytes) -> bool:
    """Locked, so that no session opens on a password that is being replaced."""
    sql = "SELECT true FROM user_passwords WHERE user_id = $1 AND hash = $2 FOR NO KEY UPDATE"
    return bool(await connection.fetchval(sql, user, password_hash))


async def erase(connection: Connection, user: str) -> None:
    await connection.execute("DELETE FROM user_passwords WHERE user_id = $1", user)


async def export(connection: Connection, user: str) -> dict[str, object]:
    """That there are secrets, and never the secrets."""
    made = await connection.fetchval(
        "SELECT created_at FROM user_passwords WHERE user_id = $1", user
    )
    sessions = await connection.fetch(
        "SELECT kind, created_at, used_at FROM sign_in_sessions WHERE user_id = $1 ORDER BY 2",
        user,
    )
    return {"password_created_at": made, "sessions": [dict(row) for row in sessions]}
