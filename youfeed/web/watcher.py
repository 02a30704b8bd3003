"""Watches the end of the change stream on behalf of all this process's listeners."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from youfeed.db.database import Database
from youfeed.entries import changes
from youfeed.entries.changes import Cursor
from youfeed.errors import DatabaseUnavailable
from youfeed.web.problems import Refusal

MOST_STREAMS = 200
_LOOK_EVERY = 0.2


class Watcher:
    def __init__(self, db: Database) -> None:
        self.is_closing = False
        self._listeners = 0
        self._db = db
        self._end = Cursor()
        self._moved = asyncio.Condition()
        self._is_wanted = asyncio.Event()

    @contextmanager
    def listener(self) -> Iterator[None]:
        if self._listeners >= MOST_STREAMS:
            raise Refusal(429, "too_many_streams", f"{MOST_STREAMS} streams are open already.", 30)
        self._listeners += 1
        self._is_wanted.set()
        try:
            yield
        finally:
            self._listeners -= 1
            if not self._listeners:
                self._is_wanted.clear()

    async def watch(self) -> None:
        while await self._is_wanted.wait():
            with suppress(DatabaseUnavailable):
                if (end := await changes.present(self._db)) != self._end:
                    self._end = end
                    await self._notify()
            await asyncio.sleep(_LOOK_EVERY)

    async def wait_beyond(self, cursor: Cursor, timeout: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout), self._moved:
                return await self._moved.wait_for(lambda: self._end > cursor or self.is_closing)
        return False

    async def close(self) -> None:
        self.is_closing = True
        await self._notify()

    async def _notify(self) -> None:
        async with self._moved:
            self._moved.notify_all()
