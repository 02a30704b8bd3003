"""From a password to a session, and from a session's token back to its user."""

import hmac

from youfeed.db.database import Connection, Database
from youfeed.display import printable
from youfeed.errors import UsageError
from youfeed.users.accounts import rules
from youfeed.users.accounts.rules import hashed
from youfeed.users.accounts.store import passwords, sessions
from youfeed.users.accounts.types import Kind, Session, WrongPassword
from youfeed.users.types import MAX_USER_LENGTH


async def new_password(db: Database, user: str) -> str:
    """It cannot be read back, and it ends every session that the old one opened."""
    if not _is_name(user):
        raise UsageError(f"A user's name has 1 to {MAX_USER_LENGTH} printable characters.")
    password = rules.random_password()
    await passwords.replace(db, user, hashed(password, user))
    return password


async def sign_in(db: Database, kind: Kind, user: str, password: str) -> Session:
    """A reader's or an app's session. A wrong password locks and writes nothing."""
    session = Session(kind, user, rules.random_token())

    async def open_session(connection: Connection) -> bool:
        if is_right := await passwords.lock_if_right(
            connection, user, hashed(password.strip(), user)
        ):
            await sessions.add(connection, session, _token_hash(kind, session.token, ""))
        return is_right

    if not (_is_name(user) and await db.transaction(open_session)):
        raise WrongPassword
    return session


async def sign_in_operator(db: Database, given: str, api_token: str) -> Session:
    if not hmac.compare_digest(hashed(given.strip()), hashed(api_token)):
        raise WrongPassword
    session = Session(Kind.OPERATOR, "", rules.random_token())
    token_hash = _token_hash(session.kind, session.token, api_token)
    await db.run(lambda connection: sessions.add(connection, session, token_hash))
    return session


async def find_session(db: Database, kind: Kind, token: str, api_token: str = "") -> Session | None:
    user = await sessions.use(db, kind, _token_hash(kind, token, api_token))
    return None if user is None else Session(kind, user, token)


async def sign_out(db: Database, session: Session, api_token: str = "") -> None:
    await sessions.delete(db, _token_hash(session.kind, session.token, api_token))


def _is_name(user: str) -> bool:
    return 0 < len(user) <= MAX_USER_LENGTH and printable(user) == user


def _token_hash(kind: Kind, token: str, api_token: str) -> bytes:
    """The operator's is keyed with the API token, so that no session outlives that token."""
    return hashed(token, api_token if kind is Kind.OPERATOR else "")
