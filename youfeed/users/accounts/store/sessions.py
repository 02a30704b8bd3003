"""Sessions, by the hash of their token."""

from youfeed.db.database import Connection, Database
from youfeed.users.accounts.rules import LIFETIME, MOST_SESSIONS
from youfeed.users.accounts.types import Kind, Session


async def add(connection: Connection, session: Session, token_hash: bytes) -> None:
    # Some apps sign in at every start. Their tokens go before one that came back another hour.
    await connection.execute(
        """
        WITH surplus AS (
            DELETE FROM sign_in_sessions WHERE token_hash IN (
                SELECT token_hash FROM sign_in_sessions
                WHERE kind = $2 AND (user_id = $3 OR user_id IS NULL)
                ORDER BY used_at > created_at DESC, used_at DESC OFFSET $5
            )
        )
        INSERT INTO sign_in_sessions (token_hash, kind, user_id, expires_at)
        VALUES ($1, $2, nullif($3, ''), now() + make_interval(secs => $4))
        """,
        token_hash,
        session.kind,
        session.user,
        LIFETIME[session.kind],
        MOST_SESSIONS - 1,
    )


async def use(db: Database, kind: Kind, token_hash: bytes) -> str | None:
    """The session's user. A user's session is prolonged, with one write an hour at most."""
    user: str | None = await db.value(
        """
        WITH prolonged AS (
            UPDATE sign_in_sessions
            SET used_at = now(), expires_at = now() + make_interval(secs => $3)
            WHERE token_hash = $1 AND kind = $2 AND expires_at > now()
              AND user_id IS NOT NULL AND used_at < now() - interval '1 hour'
        )
        SELECT coalesce(user_id, '') FROM sign_in_sessions
        WHERE token_hash = $1 AND kind = $2 AND expires_at > now()
        """,
        token_hash,
        kind,
        LIFETIME[kind],
    )
    return user


async def delete(db: Database, token_hash: bytes) -> None:
    await db.execute("DELETE FROM sign_in_sessions WHERE token_hash = $1", token_hash)


async def sweep(db: Database) -> None:
    await db.execute("DELETE FROM sign_in_sessions WHERE expires_at < now()")
