"""What every job that sends requests works with."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from random import Random
from typing import TypeVar

from youfeed.db.batcher import Batcher
from youfeed.db.database import Database, open_database, outlasting_outage
from youfeed.db.locks import Locks
from youfeed.entries.store import comparing as known
from youfeed.errors import DatabaseUnavailable
from youfeed.fetch.gate import Gate
from youfeed.metrics.store.counters import Metrics
from youfeed.polling.rules.schedule import Band
from youfeed.polling.store import commits
from youfeed.settings import Settings

In = TypeVar("In")
T = TypeVar("T")

# Documents that may be in memory as trees at once; a tree is several times its body.
_DOCUMENTS_OPEN = 32


class Context:
    def __init__(
        self, settings: Settings, db: Database, random: Random, tls: ssl.SSLContext | None = None
    ) -> None:
        self.settings = settings
        self.band = Band.of(settings)
        self.db = db
        self.random = random
        self.tallies = Metrics(db)
        self.gate = Gate(settings, db, self.tallies, random, tls)
        self.locks = Locks(db)
        self.documents = asyncio.Semaphore(_DOCUMENTS_OPEN)
        self.listing = _patient(Batcher(partial(known.listings, db)))
        self.departed = _patient(Batcher(partial(known.departed, db)))
        self.commit = _patient(Batcher(partial(commits.commit_polls, db), linger=0.02))
        self._reader = ThreadPoolExecutor(1, "reader")

    async def compute(self, work: Callable[[], T], *, is_heavy: bool) -> T:
        """Heavy work goes to a thread, so that a large document does not stall the event loop."""
        if not is_heavy:
            return work()
        return await asyncio.get_running_loop().run_in_executor(self._reader, work)

    async def close(self) -> None:
        await self.gate.close()
        self._reader.shutdown(wait=False, cancel_futures=True)
        with suppress(DatabaseUnavailable):
            await self.tallies.save()


def _patient(batcher: Batcher[In, T]) -> Callable[[In], Awaitable[T]]:
    return partial(outlasting_outage, batcher)


@asynccontextmanager
async def open_context(settings: Settings) -> AsyncIterator[Context]:
    async with open_database(settings) as db:
        context = Context(settings, db, Random())
        try:
            yield context
        finally:
            await context.close()
