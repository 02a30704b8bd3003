"""Notices a frozen database and a full disk.

When calls are waiting and none has ended for a moment, the server is asked a trivial question on
a connection apart. While it answers, the calls may take as long as they need.

A full disk still takes the writes that fit into its pages, so one that succeeds proves nothing.
"""

import asyncio
import errno
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import asyncpg

from youfeed.db.connector import Connection
from youfeed.db.trouble import OUTAGES, DatabaseTrouble, Trouble
from youfeed.errors import DatabaseUnavailable, YoufeedError
from youfeed.ops.embedded import EmbeddedServer

# Silence is counted in ticks and not by the clock, so that a stall of our own counts only once.
_TICK = 0.25
_ASK_AFTER = 3
_FROZEN_AFTER = 16
_LONGEST_QUESTION = 10


class Watchdog:
    def __init__(
        self, connect: Callable[[], Awaitable[Connection]], hang_up: Callable[[], None]
    ) -> None:
        self._connect = connect
        self._hang_up = hang_up
        self._calls: set[asyncio.Timeout] = set()
        self._silent_ticks = 0
        self._watching: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def watch(self) -> AsyncIterator[None]:
        """Raises `DatabaseTrouble` out of a call to a frozen database, until it answers again."""
        if self._is_frozen:
            await asyncio.sleep(_TICK)  # So that a caller who tries again does not spin.
            raise DatabaseTrouble(Trouble.UNREACHABLE)
        if not self._watching or self._watching.done():
            self._watching = asyncio.create_task(self._count_silence())
        call = asyncio.timeout(None)
        try:
            async with call:
                self._calls.add(call)
                yield
        except Exception:
            if self._is_frozen or call.expired():
                raise DatabaseTrouble(Trouble.UNREACHABLE) from None
            raise
        else:
            self._silent_ticks = 0
        finally:
            self._calls.discard(call)

    async def stop(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    @property
    def _is_frozen(self) -> bool:
        return self._silent_ticks >= _FROZEN_AFTER

    async def _count_silence(self) -> None:
        asking: asyncio.Task[None] | None = None
        try:
            while self._calls or self._is_frozen:
                await asyncio.sleep(_TICK)
                self._silent_ticks += 1
                if self._silent_ticks >= _ASK_AFTER and (not asking or asking.done()):
                    asking = asyncio.create_task(self._keep_asking())
                if self._silent_ticks == _FROZEN_AFTER:
                    self._give_up_calls()
        finally:
            self._silent_ticks = 0
            if asking:
                asking.cancel()

    async def _keep_asking(self) -> None:
        connection = None
        try:
            connection = await self._connect()
            while True:
                await connection.execute("SELECT", timeout=_LONGEST_QUESTION)
                self._silent_ticks = 0
                await asyncio.sleep(_TICK)
                if self._silent_ticks < _ASK_AFTER and not self._calls:
                    return
        except (*OUTAGES, asyncpg.PostgresError, YoufeedError) as error:
            if not _is_silence(error.__cause__ or error):
                self._silent_ticks = 0
        finally:
            if connection:
                connection.terminate()

    def _give_up_calls(self) -> None:
        # First, or each call would wait for the server to confirm that it is cancelled.
        self._hang_up()
        for call in self._calls:
            if not call.expired():
                call.reschedule(0)


def _is_silence(error: BaseException) -> bool:
    """A refusal is an answer, and our own lack of descriptors says nothing of the server."""
    no_route = (errno.EHOSTUNREACH, errno.ENETUNREACH)
    return isinstance(error, TimeoutError) or getattr(error, "errno", None) in no_route


_LOOK_EVERY = 2
# Spills half a megabyte to a temporary file: it needs no privilege and leaves nothing behind.
_SPILL = """
    SET LOCAL work_mem = '64kB';
    SELECT count(*) FROM unnest(array_fill(repeat('x', 1000), ARRAY[500]))
"""


class Disk:
    def __init__(
        self, execute: Callable[[str], Awaitable[object]], server: EmbeddedServer | None
    ) -> None:
        self._execute = execute
        self._server = server
        self._is_full = False
        self._next_look = 0.0

    def note_full(self) -> None:
        self._is_full, self._next_look = True, time.monotonic() + _LOOK_EVERY

    async def is_known_full(self) -> bool:
        """Costs a server with room nothing."""
        return await self.is_full() if self._is_full or self._server else False

    async def is_full(self) -> bool:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_EVERY
            if self._server:
                self._is_full = self._server.is_disk_full()
            else:
                # A failure for lack of room comes back through `note_full`. After any other we
                # know no more than before, and a full disk may well have stopped the server.
                with suppress(DatabaseUnavailable, asyncpg.PostgresError):
                    await self._execute(_SPILL)
                    self._is_full = False
        return self._is_full
