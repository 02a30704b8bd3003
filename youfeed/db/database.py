"""Pools of connections to PostgreSQL, embedded or not."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast
from weakref import WeakSet

import asyncpg

from youfeed.db import schema
from youfeed.db.connector import PLANS_KEPT, Connection, Connector
from youfeed.db.trouble import OUTAGES, DatabaseTrouble, Trouble, explain, trouble_of
from youfeed.db.watchdog import Disk, Watchdog
from youfeed.errors import DatabaseUnavailable, YoufeedError
from youfeed.settings import Settings

T = TypeVar("T")
Row: TypeAlias = asyncpg.Record

_LONGEST_OUTAGE = 3600
# A poll's statements only ever look rows up by key. Left to itself the planner plans them anew
# each time, or caches a scan that was cheap while the tables were empty.
_BY_KEY = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
}
# Such a plan hardly depends on a table's size, and costs more to make than to run.
_PLANS_KEPT_BY_KEY = 120


class Allowance(NamedTuple):
    """How much of the database a task may use. None is no limit."""

    connections: asyncio.Semaphore | None = None
    # For one statement or transaction, once it has its connection.
    seconds: float | None = None


class TooSlow(YoufeedError):
    code = "too_slow"

    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"The database was stopped after {seconds:g} seconds on this request: ask for less, "
            "or with fewer words and mutes."
        )


_ALLOWANCE: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def within(allowance: Allowance | None) -> Iterator[None]:
    """Holds for the calls of this task, and of the tasks that it starts."""
    token = _ALLOWANCE.set(allowance)
    try:
        yield
    finally:
        _ALLOWANCE.reset(token)


class _Link:
    """A process's connections, and what they have found out about the server."""

    def __init__(self, connector: Connector) -> None:
        self.connector = connector
        self.watchdog = Watchdog(connector.connect, self._hang_up)
        self._pools: list[asyncpg.Pool[Row]] = []
        self._connections: WeakSet[Connection] = WeakSet()
        self.general = self._new_pool({}, PLANS_KEPT)
        self.by_key = self._new_pool(_BY_KEY, _PLANS_KEPT_BY_KEY)
        self.disk = Disk(Pool(self.general, self).execute, connector.server)

    @contextmanager
    def translating_outages(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (outage := explain(error)):
                raise
            # The embedded server does not say why it crashed.
            if (server := self.connector.server) and server.is_disk_full():
                outage = DatabaseTrouble(Trouble.DISK_FULL)
            if trouble_of(outage) is Trouble.DISK_FULL:
                self.disk.note_full()
            if outage is error:
                raise
            raise outage from error

    async def reconnect(self) -> None:
        """After a failover, a new connection finds the new primary and an old one never does."""
        for pool in self._pools:
            await pool.expire_connections()

    async def close(self) -> None:
        await self.watchdog.stop()
        for pool in self._pools:
            try:
                await asyncio.wait_for(pool.close(), 2)
            except OUTAGES:
                pool.terminate()
        if self.connector.server:
            self.connector.server.release()

    def _new_pool(self, session: Mapping[str, str], plans_kept: float) -> "asyncpg.Pool[Row]":
        async def connect(*_: Any, **__: Any) -> Connection:
            connection = await self.connector.connect(session, plans_kept=plans_kept)
            self._connections.add(connection)
            return connection

        pool = asyncpg.create_pool(
            min_size=0,
            max_size=4,
            connect=connect,
            reset=_keep_session,
            max_inactive_connection_lifetime=300,
        )
        self._pools.append(pool)
        return pool

    def _hang_up(self) -> None:
        for connection in tuple(self._connections):
            connection.terminate()


class Pool:
    """Turns outages into `DatabaseUnavailable`, and tries again after a deadlock."""

    def __init__(self, pool: "asyncpg.Pool[Row]", link: _Link) -> None:
        self._pool = pool
        self._link = link

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """If the caller is cancelled, so is its statement on the server."""
        if not (allowance := _ALLOWANCE.get()):
            return await self._run(work)
        connections, seconds = allowance

        async def in_time(connection: Connection) -> T:
            try:
                async with asyncio.timeout(seconds) as limit:
                    return await work(connection)
            except TimeoutError:
                if seconds and limit.expired():
                    raise TooSlow(seconds) from None
                raise

        async with connections or nullcontext():
            with within(None):  # A call from inside `work` would wait for itself.
                return await self._run(in_time)

    async def _run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        retries = 3
        while True:
            with self._link.translating_outages():
                try:
                    async with self._link.watchdog.watch(), self._pool.acquire() as connection:
                        return await work(cast(Connection, connection))
                except asyncpg.DeadlockDetectedError:
                    if (retries := retries - 1) < 0:
                        raise
                except asyncpg.ReadOnlySQLTransactionError:
                    await self._link.reconnect()
                    raise

    async def transaction(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        async def atomically(connection: Connection) -> T:
            async with connection.transaction():
                return await work(connection)

        return await self.run(atomically)

    async def fetch(self, sql: str, *arguments: object) -> list[Row]:
        return await self.run(lambda connection: connection.fetch(sql, *arguments))

    async def row(self, sql: str, *arguments: object) -> Row | None:
        return await self.run(lambda connection: connection.fetchrow(sql, *arguments))

    async def value(self, sql: str, *arguments: object) -> Any:
        return await self.run(lambda connection: connection.fetchval(sql, *arguments))

    async def execute(self, sql: str, *arguments: object) -> int:
        """Returns the number of rows touched."""
        tag = await self.run(lambda connection: connection.execute(sql, *arguments))
        return int(rows) if (rows := tag.rpartition(" ")[2]).isdigit() else 0


class Database(Pool):
    def __init__(self, link: _Link) -> None:
        super().__init__(link.general, link)
        self.by_key = Pool(link.by_key, link)
        self.connector = link.connector
        self.server = link.connector.server
        # What the database's clock said when `_uptime` was zero.
        self._origin = time.time() - _uptime()

    async def require_room(self) -> None:
        """Before a site is asked for what we could not store."""
        if await self._link.disk.is_known_full():
            raise DatabaseTrouble(Trouble.DISK_FULL)

    async def trouble(self) -> Trouble | None:
        """What keeps the database from storing a poll, if anything does."""
        if await self._link.disk.is_full():
            return Trouble.DISK_FULL
        try:
            if await self.value("SHOW transaction_read_only") == "off":
                return None
        except DatabaseUnavailable as error:
            return trouble_of(error)
        await self._link.reconnect()
        return Trouble.READ_ONLY

    def now(self) -> datetime:
        """The database's time, which is the one that all machines share.

        It does not follow our wall clock, a step of which would cut a pause short.
        """
        return datetime.fromtimestamp(self._origin + _uptime(), UTC)

    async def set_clock(self) -> None:
        async def measure(connection: Connection) -> None:
            before = _uptime()
            theirs = (await connection.fetchval("SELECT clock_timestamp()")).timestamp()
            ours, after = time.time() - _uptime(), _uptime()
            # Only what the round trip cannot explain counts as a difference from our own clock.
            self._origin = min(max(ours, theirs - after), theirs - before)

        await self.run(measure)


@asynccontextmanager
async def open_database(settings: Settings, *, migrate: bool = True) -> AsyncIterator[Database]:
    link = _Link(Connector(settings))
    await link.general
    await link.by_key
    try:
        # Not under the watchdog: a server may take long to start or to wake, and so may migrating.
        with link.translating_outages():
            async with link.general.acquire() as connection:
                if migrate:
                    await schema.bring_up_to_date(link.connector, cast(Connection, connection))
        database = Database(link)
        await database.set_clock()
        await link.disk.is_full()  # A command must not learn of it by losing a site's answer.
        yield database
    finally:
        await link.close()


async def outlasting_outage(call: Callable[..., Awaitable[T]], *arguments: object) -> T:
    """For writing down what a site has said: to forget it would mean asking the site again."""
    give_up = time.monotonic() + _LONGEST_OUTAGE
    while True:
        try:
            return await call(*arguments)
        except DatabaseUnavailable:
            if time.monotonic() > give_up:
                raise
            await asyncio.sleep(0.1)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, check_circular=False, default=datetime.isoformat)


def under_host(column: str, parameter: str) -> str:
    """SQL for "is this host or one of its subdomains", in the form that the indexes serve."""
    key = f"reverse('.' || {column})"
    return f"({key} >= reverse('.' || {parameter}) AND {key} < reverse('/' || {parameter}))"


def _uptime() -> float:
    """Seconds that never jump. Unlike Linux's monotonic clock, they run on in a suspend."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


async def _keep_session(_: object) -> None:
    """We leave no state on a connection, so asyncpg's reset would be a wasted round trip."""


class Arguments(list[object]):
    def __init__(self, values: Iterable[object] = ()) -> None:
        super().__init__(values)
        self._bound: dict[tuple[int, str], str] = {}

    def bind(self, value: object, kind: str) -> str:
        """Returns the SQL that stands for a value. One that is bound twice is sent once."""
        if (key := (id(value), kind)) not in self._bound:
            self.append(value)
            self._bound[key] = f"${len(self)}::{kind}"
        return self._bound[key]
