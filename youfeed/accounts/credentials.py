"""Passwords, and the sessions that they open. Only hashes of either are stored."""

import hmac
import secrets
from dataclasses import dataclass, field
from enum import StrEnum

from youfeed.db.connector import Connection
from youfeed.db.database import Database
from youfeed.display import DAY, HOUR, printable
from youfeed.errors import UsageError, YoufeedError

# A user is an opaque name that needs no registration.
MAX_USER_LENGTH = 200


class SessionKind(StrEnum):
    """What a session opens. It is of no use for another kind."""

    READER = "reader"  # The personal page.
    APP = "app"  # The Google Reader API.
    OPERATOR = "operator"  # The dashboard.


@dataclass(frozen=True)
class Session:
    kind: SessionKind
    # Empty for the operator, who is no user.
    user: str
    # What the client shows with each request. Only its hash is stored.
    token: str = field(repr=False)


class WrongPassword(YoufeedError):
    code = "wrong_password"

    def __init__(self) -> None:
        super().__init__("The name or the password is wrong: `youfeed password` makes a new one.")


# Since a user's session was last used, and since the operator's began.
LIFETIME = {
    SessionKind.READER: 90 * DAY,
    SessionKind.APP: 365 * DAY,
    SessionKind.OPERATOR: 12 * HOUR,
}
# Of one user and kind. One more ends the least used.
MOST_SESSIONS = 100

# Easy to type on a phone: no capitals, and no two that look alike.
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"


async def new_password(db: Database, user: str) -> str:
    """It cannot be read back, and it ends every session that the old one opened."""
    if not _is_name(user):
        raise UsageError(f"A user's name has 1 to {MAX_USER_LENGTH} printable characters.")
    # Four groups of five, which is 99 bits.
    password = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(5)) for _ in range(4))

    async def write(connection: Connection) -> None:
        await connection.execute(
            """
            INSERT INTO user_passwords (user_id, hash) VALUES ($1, $2)
            ON CONFLICT (user_id) DO UPDATE SET hash = $2, created_at = now()
            """,
            user,
            _hashed(password, user),
        )
        await connection.execute("DELETE FROM sign_in_sessions WHERE user_id = $1", user)

    await db.transaction(write)
    return password


async def sign_in(db: Database, kind: SessionKind, user: str, password: str) -> Session:
    """A reader's or an app's session. A wrong password locks and writes nothing."""
    session = Session(kind, user, secrets.token_hex(32))

    async def open_session(connection: Connection) -> bool:
        # Locked, so that no session opens on a password that is being replaced.
        sql = "SELECT true FROM user_passwords WHERE user_id = $1 AND hash = $2 FOR NO KEY UPDATE"
        if is_right := await connection.fetchval(sql, user, _hashed(password.strip(), user)):
            await _add_session(connection, session)
        return bool(is_right)

    if not (_is_name(user) and await db.transaction(open_session)):
        raise WrongPassword
    return session


async def sign_in_operator(db: Database, given: str, api_token: str) -> Session:
    if not hmac.compare_digest(_hashed(given.strip()), _hashed(api_token)):
        raise WrongPassword
    session = Session(SessionKind.OPERATOR, "", secrets.token_hex(32))
    await db.run(lambda connection: _add_session(connection, session, api_token))
    return session


async def find_session(
    db: Database, kind: SessionKind, token: str, api_token: str = ""
) -> Session | None:
    """A user's session is prolonged, with one write an hour at most."""
    user = await db.value(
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
        _token_hash(kind, token, api_token),
        kind,
        LIFETIME[kind],
    )
    return None if user is None else Session(kind, user, token)


async def sign_out(db: Database, session: Session, api_token: str = "") -> None:
    token_hash = _token_hash(session.kind, session.token, api_token)
    await db.execute("DELETE FROM sign_in_sessions WHERE token_hash = $1", token_hash)


async def sweep(db: Database) -> None:
    await db.execute("DELETE FROM sign_in_sessions WHERE expires_at < now()")


async def erase(connection: Connection, user: str) -> None:
    await connection.execute("DELETE FROM user_passwords WHERE user_id = $1", user)


async def export(db: Database, user: str) -> dict[str, object]:
    """That there are secrets, and never the secrets."""
    made = await db.value("SELECT created_at FROM user_passwords WHERE user_id = $1", user)
    sessions = await db.fetch(
        "SELECT kind, created_at, used_at FROM sign_in_sessions WHERE user_id = $1 ORDER BY 2",
        user,
    )
    return {"password_created_at": made, "sessions": [dict(row) for row in sessions]}


async def _add_session(connection: Connection, session: Session, api_token: str = "") -> None:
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
        _token_hash(session.kind, session.token, api_token),
        session.kind,
        session.user,
        LIFETIME[session.kind],
        MOST_SESSIONS - 1,
    )


def _is_name(user: str) -> bool:
    return 0 < len(user) <= MAX_USER_LENGTH and printable(user) == user


def _token_hash(kind: SessionKind, token: str, api_token: str) -> bytes:
    """The operator's is keyed with the API token, so that no session outlives that token."""
    return _hashed(token, api_token if kind is SessionKind.OPERATOR else "")


def _hashed(secret: str, key: str = "") -> bytes:
    """A slow hash protects passwords that people chose. Ours are too random to be searched for."""
    return hmac.digest(key.encode(errors="replace"), secret.encode(errors="replace"), "sha256")
