"""Knows whether the database's disk is full.

A full disk still takes the writes that fit into its pages, so one that succeeds proves nothing.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import asyncpg

from youfeed.db.embedded import EmbeddedServer
from youfeed.errors import DatabaseUnavailable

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
