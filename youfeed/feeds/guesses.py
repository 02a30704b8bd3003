"""The paths that were guessed on a site lately, by anyone and under any spelling of its name."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime

from youfeed.db import keyvalue
from youfeed.db.database import Database
from youfeed.db.locks import Locks
from youfeed.display import as_dict
from youfeed.feeds.rules.candidates import MAX_GUESSES, site_of
from youfeed.fetch.rules.failures import REMEMBERED
from youfeed.fetch.visit import Visit
from youfeed.hashing import digest
from youfeed.urls import Url


@dataclass
class Guessed:
    # Hashes of the paths, as one may be made from a private address.
    missed: list[int] = field(default_factory=list)
    was_refused: bool = False
    # Whether any of them failed in a way that may pass.
    may_pass: bool = False
    # When an earlier search last guessed.
    at: datetime | None = None

    def allows(self, guess: Url) -> bool:
        is_spent = self.was_refused or len(self.missed) >= MAX_GUESSES
        return not is_spent and digest(guess.target) not in self.missed

    def note_miss(self, guess: Url, *, may_pass: bool) -> None:
        self.missed = [*self.missed, digest(guess.target)]
        self.may_pass |= may_pass


class Guesses:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._locks = Locks(db)

    @asynccontextmanager
    async def on(self, site: Url, visit: Visit) -> AsyncIterator[Guessed]:
        """One search at a time has a site's guesses, and adds its own."""
        key = f"guesses {digest(site_of(site))}"
        async with self._locks.hold(key):
            stored, before = await keyvalue.get(self._db, key), Guessed()
            if stored and visit.recalls(at := datetime.fromisoformat(stored["at"])):
                before = Guessed(**stored | {"at": at})
            guessed = replace(before)
            yield guessed
            if guessed != before:
                stored = as_dict(guessed) | {"at": self._db.now().isoformat()}
                await keyvalue.put(self._db, key, stored, REMEMBERED.total_seconds())
