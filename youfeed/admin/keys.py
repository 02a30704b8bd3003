"""Keys to the API, each with a scope, so that an app's servers need not hold the token."""

import hashlib
import secrets
import time

from youfeed.admin.store import keys as store
from youfeed.admin.store import record
from youfeed.admin.types import WITHOUT_NOTE, Action, Key, NewKey, Operator, Scope
from youfeed.db.database import Database
from youfeed.display import printable
from youfeed.errors import NotFound, UsageError, YoufeedError

MAX_NAME = 100
# It tells a key from other secrets, for people and for scanners of leaked ones.
_PREFIX = "yf_"
# Well within the 5 seconds that a revocation may take.
_TRUSTED_FOR = 2


async def add(db: Database, name: str, scope: Scope, by: Operator = WITHOUT_NOTE) -> NewKey:
    if not (name.strip() and len(name) <= MAX_NAME and printable(name) == name):
        raise UsageError(f"A key's name takes 1 to {MAX_NAME} printable characters.")
    key = _PREFIX + secrets.token_hex(24)
    if not await store.insert(db, name, scope, _hash(key)):
        raise YoufeedError(f"There is a key '{name}' already: revoke it, or choose another name.")
    await record.add(db, by, Action.ADD_KEY, f"'{name}', with the scope {scope}")
    return NewKey(name, scope, key)


async def revoke(db: Database, name: str, by: Operator = WITHOUT_NOTE) -> None:
    if not await store.delete(db, name := printable(name)):
        raise NotFound(f"There is no key '{name}'.").with_hint(
            "`youfeed keys list` gives their names."
        )
    await record.add(db, by, Action.REVOKE_KEY, f"'{name}'")


async def listing(db: Database) -> list[Key]:
    return await store.listing(db)


class KeyChecker:
    """Remembers good keys for a moment, which spares most requests a query."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: dict[bytes, tuple[Scope, float]] = {}

    async def scope_of(self, key: str) -> Scope | None:
        if not key.startswith(_PREFIX):
            return None
        key_hash, now = _hash(key), time.monotonic()
        if (known := self._known.get(key_hash)) and now < known[1]:
            return known[0]
        if scope := await store.scope_of(self._db, key_hash):
            self._known[key_hash] = scope, now + _TRUSTED_FOR
        return scope


def _hash(key: str) -> bytes:
    # A key is random, so a slow hash would make it no harder to guess.
    return hashlib.sha256(key.encode(errors="replace")).digest()
