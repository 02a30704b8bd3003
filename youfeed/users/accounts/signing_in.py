"""From a password to a session, and from a session's token back to its user."""

import hmac
from collections.abc import Awaitable, Callable

from youfeed.db.database import Connection, Database
from youfeed.display import printable
from youfeed.errors import UsageError
from youfeed.users.accounts import rules
from youfeed.users.accounts.rules import hashed
from youfeed.users.accounts.store import attempts, passwords, sessions
from youfeed.users.accounts.types import Kind, Session, TooManyAttempts, WrongPassword
from youfeed.users.types import MAX_USER_LENGTH


async def new_password(db: Database, user: str) -> str:
    """It cannot be read back, and it ends every session that the old one opened."""
    if not _is_name(user):
        raise UsageError(f"A user's name has 1 to {MAX_USER_LENGTH} printable characters.")
    password = rules.random_password()
    await passwords.replace(db, user, hashed(password, user))
    return password


async def sign_in(db: Database, kind: Kind, user: str, password: str, client: str) -> Session:
    """A reader's or an app's session. Wrong attempts are counted by user and client address."""

    async def is_right(connection: Connection) -> bool:
        stored = await passwords.hash_of(connection, user) if _is_name(user) else None
        return hmac.compare_digest(hashed(password.strip(), user), stored or b"")

    return await _attempt(db, Session(kind, user, rules.random_token()), client, is_right)


async def sign_in_operator(db: Database, given: str, api_token: str, client: str) -> Session:
    async def is_right(_: Connection) -> bool:
        return hmac.compare_digest(hashed(given.strip()), hashed(api_token))

    session = Session(Kind.OPERATOR, "", rules.random_token())
    return await _attempt(db, session, client, is_right, api_token)


async def find_session(db: Database, kind: Kind, token: str, api_token: str = "") -> Session | None:
    user = await sessions.use(db, kind, _token_hash(kind, token, api_token))
    return None if user is None else Session(kind, user, token)


async def sign_out(db: Database, session: Session, api_token: str = "") -> None:
    await sessions.delete(db, _token_hash(session.kind, session.token, api_token))


async def sweep(db: Database) -> None:
    await sessions.sweep(db)
    await attempts.sweep(db)


async def _attempt(
    db: Database,
    session: Session,
    client: str,
    is_right: Callable[[Connection], Awaitable[bool]],
    api_token: str = "",
) -> Session:
    # The count's row stays locked throughout, so guesses sent at once are judged one by one.
    async def judge(connection: Connection) -> bool:
        guesser = attempts.Guesser.of(session.user, client)
        failures, wait_until = await attempts.lock(connection, guesser)
        if wait_until:
            raise TooManyAttempts(wait_until)
        if not await is_right(connection):
            await attempts.record(connection, guesser, failures + 1, rules.wait_after(failures + 1))
            return False
        await attempts.forgive(connection, guesser)
        await sessions.add(connection, session, _token_hash(session.kind, session.token, api_token))
        return True

    if not await db.transaction(judge):
        raise WrongPassword
    return session


def _is_name(user: str) -> bool:
    return 0 < len(user) <= MAX_USER_LENGTH and printable(user) == user


def _token_hash(kind: Kind, token: str, api_token: str) -> bytes:
    """The operator's is keyed with the API token, so that no session outlives that token."""
    return hashed(token, api_token if kind is Kind.OPERATOR else "")
