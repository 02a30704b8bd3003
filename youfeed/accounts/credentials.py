"""Passwords, and the sessions that they open. Only hashes of either are stored."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import StrEnum

from youfeed.accounts import passwords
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
        super().__init__("The name or the password is wrong.")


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
    check_name(user)
    password = generated(secrets.token_bytes(32))
    await replace_password(db, user, password)
    return password


def generated(seed: bytes) -> str:
    """Four groups of five, which is 99 bits."""
    number, base = int.from_bytes(seed), len(_ALPHABET)
    letters = "".join(_ALPHABET[number // base**place % base] for place in range(20))
    return "-".join(letters[start : start + 5] for start in range(0, 20, 5))


async def replace_password(db: Database, user: str, password: str, kept_token: str = "") -> None:
    """With a generated one."""
    made = _hashed(password, user)
    await db.transaction(lambda connection: set_password(connection, user, made, kept_token))


async def has_password(db: Database, user: str, password: str) -> bool:
    """Whether the user has this generated one."""
    sql = "SELECT true FROM user_passwords WHERE user_id = $1 AND hash = $2"
    return bool(await db.value(sql, user, _hashed(password, user)))


async def set_password(
    connection: Connection, user: str, made: bytes, kept_token: str = ""
) -> None:
    """By its hash. It ends all the user's sessions but the one that is kept."""
    await connection.execute(
        """
        INSERT INTO user_passwords (user_id, hash) VALUES ($1, $2)
        ON CONFLICT (user_id) DO UPDATE SET hash = $2, created_at = now()
        """,
        user,
        made,
    )
    sql = "DELETE FROM sign_in_sessions WHERE user_id = $1 AND token_hash <> $2"
    await connection.execute(sql, user, _hashed(kept_token))


async def sign_in(
    db: Database,
    kind: SessionKind,
    typed: str,
    password: str,
    caller: str = "",
    wait_for_turn: Callable[[str], Awaitable[None]] | None = None,
) -> Session:
    """A reader's or an app's session. A wrong password locks and writes nothing.

    A chosen password can be guessed, so it is checked only after `wait_for_turn(user)`.
    """
    user, stored = await _named(db, typed)
    if not hmac.compare_digest(stored, _hashed(password.strip(), user)):
        if wait_for_turn and passwords.is_slow(stored):
            await wait_for_turn(user)
        if not await passwords.verify(password, stored, caller):
            raise WrongPassword

    async def write(connection: Connection) -> Session:
        # Locked, so that no session opens on a password that is being replaced.
        sql = "SELECT true FROM user_passwords WHERE user_id = $1 AND hash = $2 FOR NO KEY UPDATE"
        if not await connection.fetchval(sql, user, stored):
            raise WrongPassword
        return await open_session(connection, kind, user)

    return await db.transaction(write)


async def open_session(connection: Connection, kind: SessionKind, user: str) -> Session:
    session = Session(kind, user, secrets.token_hex(32))
    await _add_session(connection, session)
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


async def _named(db: Database, typed: str) -> tuple[str, bytes]:
    """The user who is meant, with their hash. A phone adds a capital, and a space after a word."""
    name = typed.strip()
    spellings = (typed, name, name[:1].lower() + name[1:], name.lower(), name.capitalize())
    sql = """
        SELECT user_id, hash FROM user_passwords WHERE user_id = ANY($1::text[])
        ORDER BY array_position($1, user_id) LIMIT 1
    """
    rows = await db.fetch(sql, list(filter(is_name, spellings)))
    return (rows[0][0], rows[0][1]) if rows else ("", b"")


def check_name(user: str) -> None:
    if not is_name(user):
        raise UsageError(f"A user's name has 1 to {MAX_USER_LENGTH} printable characters.")


def is_name(user: str) -> bool:
    return 0 < len(user) <= MAX_USER_LENGTH and printable(user) == user


def _token_hash(kind: SessionKind, token: str, api_token: str) -> bytes:
    """The operator's is keyed with the API token, so that no session outlives that token."""
    return _hashed(token, api_token if kind is SessionKind.OPERATOR else "")


def _hashed(secret: str, key: str = "") -> bytes:
    """A slow hash protects passwords that people chose. Ours are too random to be searched for."""
    return hmac.digest(key.encode(errors="replace"), secret.encode(errors="replace"), "sha256")
