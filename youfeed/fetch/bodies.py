"""One budget of bytes for all the large bodies that a process holds."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

BUDGET = 16 * 2**20
# An ordinary feed never waits, so that a few slow giants cannot hold up the rest.
FREE = 256 * 1024


class BodyBudget:
    def __init__(self) -> None:
        # Bytes by holder, eldest first.
        self.held: dict[Share, int] = {}
        self.freed = asyncio.Event()

    @contextmanager
    def share(self, reader: str | None = None) -> Iterator["Share"]:
        share = Share(self, reader)
        try:
            yield share
        finally:
            share.release()


class Share:
    def __init__(self, budget: BodyBudget, reader: str | None) -> None:
        self.reader = reader
        self._budget = budget
        self._bytes = 0

    def grow(self, length: int) -> None:
        self._bytes += length
        if self._bytes > FREE:
            self._budget.held[self] = self._bytes

    def release(self) -> None:
        self._bytes = 0
        if self._budget.held.pop(self, None):
            self._budget.freed.set()

    @property
    def must_wait(self) -> bool:
        """The eldest always goes on, or all could wait for each other.

        So do those within an even part of the budget, or one reader's slow giants would stop all.
        """
        held = self._budget.held
        if self not in held or next(iter(held)) is self or sum(held.values()) <= BUDGET:
            return False
        own = sum(length for share, length in held.items() if share.reader == self.reader)
        return own > BUDGET / len({share.reader for share in held})

    async def room(self) -> None:
        while self.must_wait:
            self._budget.freed.clear()
            await self._budget.freed.wait()
