"""Keeps the process's connections within its file descriptors, and idle ones for a moment."""

import asyncio
import re
import resource
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from youfeed.errors import OurTrouble, Shortage
from youfeed.fetch.wire.connection import Connection

# Enough for a worker with a backlog to come back for the feed after robots.txt.
KEEP_ALIVE = 15
_STATED_TIMEOUT = re.compile(r"\btimeout=([0-9]{1,6})", re.IGNORECASE)
_WANTED_DESCRIPTORS = 10_000


class Route(NamedTuple):
    origin: str
    # A connection to an address that the name has ceased to have is not used again.
    address: str


def descriptor_limit() -> int:
    """The limit, raised as far as we may and need: the usual 1,024 is only for `select`'s sake."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, hard = (_WANTED_DESCRIPTORS if n == resource.RLIM_INFINITY else n for n in (soft, hard))
    if soft < (wanted := min(hard, _WANTED_DESCRIPTORS)):
        with suppress(OSError, ValueError):
            unchanged = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, unchanged))
            return wanted
    return soft


class Pool:
    def __init__(self, most: int, on_waiting: Callable[[OurTrouble], None]) -> None:
        self._on_waiting = on_waiting
        self._most = most
        self._places = asyncio.Semaphore(most)
        self._in_use = 0
        # Eldest first, each with the timer that closes it.
        self._idle: dict[Route, tuple[Connection, asyncio.TimerHandle]] = {}

    @asynccontextmanager
    async def place(self, patience: float) -> AsyncIterator[None]:
        """Wait for the right to have one connection open."""
        if self._places.locked():
            await self._wait_for_place(patience)
        else:
            await self._places.acquire()
        self._in_use += 1
        try:
            yield
        finally:
            self._in_use -= 1
            self._places.release()

    def take(self, route: Route) -> Connection | None:
        """An idle connection, or else room for a new one."""
        if route in self._idle:
            connection, timer = self._idle.pop(route)
            timer.cancel()
            if connection.is_quiet():
                return connection
            connection.close()
        while self._idle and len(self._idle) + self._in_use > self._most:
            self._drop(next(iter(self._idle)))
        return None

    def keep(self, route: Route, connection: Connection, keep_alive_header: str) -> None:
        if route in self._idle:
            self._drop(route)
        # We hang up a second before the server would, or a request could cross its goodbye.
        stated = _STATED_TIMEOUT.search(keep_alive_header)
        seconds = min(int(stated[1]) - 1, KEEP_ALIVE) if stated else KEEP_ALIVE
        timer = asyncio.get_running_loop().call_later(seconds, self._drop, route)
        self._idle[route] = (connection, timer)

    def close_idle(self) -> None:
        for route in list(self._idle):
            self._drop(route)

    async def _wait_for_place(self, patience: float) -> None:
        detail = f"requests wait for one of {self._most} connections"
        trouble = OurTrouble(Shortage.DESCRIPTORS, detail)
        self._on_waiting(trouble)
        try:
            async with asyncio.timeout(patience):
                await self._places.acquire()
        except TimeoutError:
            raise trouble from None

    def _drop(self, route: Route) -> None:
        connection, timer = self._idle.pop(route)
        timer.cancel()
        connection.close()
