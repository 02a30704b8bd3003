"""One process at a time for a piece of work, such as reading one robots.txt.

A lock is a leased row and not an advisory lock, which would tie up a connection for as long as
the slowest site takes and stay with a frozen process for ever. So a lock can be lost, after an
outage or a freeze. Its holder is not cancelled, as it may have a site's answer to write down, but
learns of it by `is_lost`.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from weakref import WeakValueDictionary

from youfeed.db.batcher import Batcher
from youfeed.db.database import Database
from youfeed.errors import DatabaseUnavailable
from youfeed.threads import alongside

_LEASE = 9


@dataclass
class _Lease:
    is_in_use: bool = True
    is_lost: bool = False


# The leases that the current task has taken. Another task may end them.
_held: ContextVar[tuple[_Lease, ...]] = ContextVar("held", default=())


def new_lease() -> int:
    return secrets.randbits(63)


def is_lost() -> bool:
    """Whether the current task is inside a lock that is no longer ours."""
    return any(lease.is_in_use and lease.is_lost for lease in _held.get())


class Locks:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._take = Batcher(self._take_all)
        self._drop = Batcher(self._drop_all)
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def attempt(self, name: str) -> AsyncIterator[bool]:
        """Yields whether the lock is ours."""
        lock = (name, new_lease())
        if not await self._take(lock):
            yield False
            return
        lease = _Lease()
        _held.set((*(held for held in _held.get() if held.is_in_use), lease))
        try:
            with alongside(self._renew(lock, lease)):
                yield True
        finally:
            lease.is_in_use = False
            with suppress(DatabaseUnavailable):
                await self._drop(lock)

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        """Waits for the lock. Only one of this process's waiters at a time asks the database."""
        async with self._queues.setdefault(name, asyncio.Lock()):
            while True:
                async with self.attempt(name) as is_ours:
                    if is_ours:
                        yield
                        return
                await asyncio.sleep(0.1)

    async def _renew(self, lock: tuple[str, int], lease: _Lease) -> None:
        while not lease.is_lost:
            await asyncio.sleep(_LEASE / 3)
            with suppress(DatabaseUnavailable):
                lease.is_lost = not await self._take(lock)

    async def _take_all(self, locks: list[tuple[str, int]]) -> list[bool]:
        rows = await self._db.by_key.fetch(
            f"""
            INSERT INTO locks
            SELECT DISTINCT ON (name) name, holder, now() + interval '{_LEASE} seconds'
            FROM unnest($1::text[], $2::bigint[]) AS wanted (name, holder) ORDER BY name
            ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, until = excluded.until
            WHERE locks.until < now() OR locks.holder = excluded.holder
            RETURNING holder
            """,
            *zip(*locks, strict=True),
        )
        holders = {row[0] for row in rows}
        return [holder in holders for _, holder in locks]

    async def _drop_all(self, locks: list[tuple[str, int]]) -> list[None]:
        await self._db.by_key.execute(
            "DELETE FROM locks WHERE name = ANY($1) AND holder = ANY($2)", *zip(*locks, strict=True)
        )
        return [None] * len(locks)


async def is_held(db: Database, name: str) -> bool:
    return bool(await db.by_key.value("SELECT until > now() FROM locks WHERE name = $1", name))


async def sweep(db: Database) -> None:
    await db.execute("DELETE FROM locks WHERE until < now() - interval '1 hour'")
