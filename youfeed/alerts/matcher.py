"""Reads new entries from the change log, and puts the alerts that they fire in the outbox.

All its state is in PostgreSQL, and is written with its cursor, so any process may do a batch.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from threading import Event

from youfeed import changes, entries, metrics, stories, users
from youfeed.alerts.rules import messages
from youfeed.alerts.store import firings, outbox
from youfeed.alerts.store.firings import NewEntry
from youfeed.alerts.types import Candidate
from youfeed.db.database import Connection, Database
from youfeed.entries import Wording

CONSUMER = "alerts"
# An alert cannot be called back, so an entry waits this long for its story to merge with another.
SETTLING = 7
_BATCH = 200
# In memory at once, unless a single entry has more.
_MOST_CANDIDATES = 10_000


class Matcher:
    def __init__(self, db: Database, *, with_stories: bool) -> None:
        self._db = db
        self._after = stories.CONSUMER if with_stories else None
        self._settling = SETTLING if with_stories else 0

    async def keep_up(self) -> bool:
        """Fire for the entries whose stories have had time to settle. False if nobody listens."""
        if is_wanted := await self._is_wanted():
            await self._consume(self._settling)
        return is_wanted

    async def catch_up(self) -> None:
        """For a command that ends, and so cannot wait. A running service can, and is left to."""
        if await self._is_wanted() and not await metrics.workers(self._db):
            await self._consume(0)

    async def _is_wanted(self) -> bool:
        """If not, the log is passed over unread: an alert made later is for later entries."""
        end = await changes.present(self._db)
        if not (is_wanted := await firings.is_wanted(self._db)):
            await changes.skip(self._db, CONSUMER, end)
        return is_wanted

    async def _consume(self, older_than: float) -> None:
        while await changes.consume_entries(
            self._db, CONSUMER, self._work, _BATCH, after=self._after, older_than=older_than
        ):
            pass

    async def _work(self, connection: Connection, added: list[int]) -> None:
        if news := await firings.news_among(connection, added):
            await self._fire(connection, news)

    async def _fire(self, connection: Connection, news: Sequence[NewEntry]) -> None:
        most = _MOST_CANDIDATES if len(news) > 1 else None
        candidates = await firings.candidates(connection, [new.entry.id for new in news], most)
        if candidates is None:
            await self._fire(connection, news[: len(news) // 2])
            await self._fire(connection, news[len(news) // 2 :])
        elif candidates and (matches := await _matches(connection, news, candidates)):
            fired = await firings.fire(connection, matches)
            bodies = messages.alert_bodies(self._db.now(), [new.entry for new in news], fired)
            await outbox.add_alerts(connection, fired, bodies)


async def _matches(
    connection: Connection, news: Sequence[NewEntry], candidates: Sequence[Candidate]
) -> list[Candidate]:
    """Those that the user's list for the same query would show, in the order of the entries."""
    mutes = await users.mutes_by_user(connection, {candidate.user for candidate in candidates})
    is_given_up = Event()
    try:
        return await asyncio.to_thread(_try_each, news, candidates, mutes, is_given_up)
    finally:
        is_given_up.set()  # A thread cannot be cancelled, and the process would wait for it.


def _try_each(
    news: Sequence[NewEntry],
    candidates: Sequence[Candidate],
    mutes: dict[str, list[str]],
    is_given_up: Event,
) -> list[Candidate]:
    # There may be more queries here than `parse` remembers.
    parse = cache(entries.parse)

    @cache  # Many users save the same query.
    def holds(query: str, wording: Wording) -> bool:
        return parse(query).matches(wording)

    @cache
    def is_muted(user: str, wording: Wording) -> bool:
        return any(parse(query).matches(wording) for query in mutes.get(user, ()))

    of_entry = defaultdict(list)
    for candidate in sorted(candidates):
        of_entry[candidate.entry_id].append(candidate)
    matches = []
    for entry, first_wording in (new for new in news if new.entry.id in of_entry):
        now = Wording.of(entry.title, entry.summary)
        first = Wording.of(*first_wording) if first_wording else now
        for one in of_entry[entry.id]:
            if is_given_up.is_set():
                return []
            if holds(one.q, now) and holds(one.q, first) and not is_muted(one.user, now):
                matches.append(one)
    return matches
