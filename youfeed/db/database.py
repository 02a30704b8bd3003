"""Connections to PostgreSQL, embedded or not."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import asyncpg

from youfeed.db import schema
from youfeed.db.embedded import EmbeddedServer, data_folder
from youfeed.db.embedded.layout import DATABASE, PORT, SUPERUSER
from youfeed.display import printable
from youfeed.errors import DatabaseUnavailable, UsageError
from youfeed.settings import Settings

T = TypeVar("T")
Row: TypeAlias = asyncpg.Record
if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[Row]
else:
    Connection = asyncpg.Connection

_OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InternalClientError,
)
_LONGEST_OUTAGE = 3600
_SESSION = {
    "application_name": "youfeed",
    "jit": "off",
    "timezone": "UTC",
    # A frozen process must not keep its locks.
    "idle_in_transaction_session_timeout": "20s",
}
# A poll's statements only ever look rows up by key. Left to itself the planner plans them anew
# each time, or caches a scan that was cheap while the tables were empty.
_BY_KEY = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
}


class Pool:
    """Turns outages into `DatabaseUnavailable`, and tries again after a deadlock."""

    def __init__(self, pool: "asyncpg.Pool[Row]") -> None:
        self._pool = pool

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        retries = 3
        while True:
            try:
                with _translating_outages():
                    async with self._pool.acquire() as connection:
                        return await work(cast(Connection, connection))
            except asyncpg.DeadlockDetectedError:
                if (retries := retries - 1) < 0:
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
    def __init__(self, pool: "asyncpg.Pool[Row]", by_key: Pool, server: EmbeddedServer | None):
        super().__init__(pool)
        self.by_key = by_key
        self.server = server
        self._offset = 0.0

    def now(self) -> datetime:
        """The database's time, which is the one that all machines share."""
        return datetime.fromtimestamp(time.time() + self._offset, UTC)

    async def set_clock(self) -> None:
        async def measure(connection: Connection) -> None:
            before = time.time()
            theirs = (await connection.fetchval("SELECT clock_timestamp()")).timestamp()
            # Only what the round trip cannot explain counts as a difference.
            self._offset = theirs - min(max(theirs, before), time.time())

        await self.run(measure)


@asynccontextmanager
async def open_database(settings: Settings, *, migrate: bool = True) -> AsyncIterator[Database]:
    server = None if settings.database_url else EmbeddedServer(data_folder(settings))
    connect = partial(_connect, settings.database_url, server)
    pools = [
        await asyncpg.create_pool(
            min_size=0,
            max_size=4,
            connect=partial(connect, session),
            reset=_keep_session,
            max_inactive_connection_lifetime=300,
        )
        for session in (_SESSION, _SESSION | _BY_KEY)
    ]
    try:
        database = Database(pools[0], Pool(pools[1]), server)
        if migrate:
            await database.run(partial(schema.bring_up_to_date, partial(connect, _SESSION)))
        await database.set_clock()
        yield database
    finally:
        for pool in pools:
            try:
                await asyncio.wait_for(pool.close(), 2)
            except (*_OUTAGES, asyncpg.InterfaceError):
                pool.terminate()
        if server:
            server.release()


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


async def _connect(
    url: str | None, server: EmbeddedServer | None, session: dict[str, str], *_: Any, **__: Any
) -> Connection:
    options: dict[str, Any] = {
        "server_settings": session,
        "timeout": 10,
        "command_timeout": 120,
        # A plan that was made for an empty table must not outlive its filling.
        "max_cached_statement_lifetime": 10,
    }
    if server:
        return await _connect_embedded(server, options)
    try:
        return cast(Connection, await asyncpg.connect(url, **options))
    except ValueError:
        raise UsageError(
            "YOUFEED_DATABASE_URL is not valid: write postgresql://user:password@host/database."
        ) from None
    except (OSError, asyncpg.PostgresError) as error:
        raise DatabaseUnavailable(
            f"The database cannot be reached ({_describe(error)}): check YOUFEED_DATABASE_URL "
            "and that the server is running."
        ) from None


async def _connect_embedded(server: EmbeddedServer, options: dict[str, Any]) -> Connection:
    retries = 50
    while True:
        folder = await server.socket_folder()
        try:
            options |= {"host": [folder], "port": PORT, "user": SUPERUSER, "database": DATABASE}
            return cast(Connection, await asyncpg.connect(ssl=False, **options))
        except _OUTAGES:  # It has just crashed, and its keeper has yet to notice.
            if (retries := retries - 1) < 0:
                raise
            await asyncio.sleep(0.1)


async def _keep_session(_: object) -> None:
    """We leave no state on a connection, so asyncpg's reset would be a wasted round trip."""


@contextmanager
def _translating_outages() -> Iterator[None]:
    try:
        yield
    except (*_OUTAGES, asyncpg.InterfaceError) as error:
        if isinstance(error, ValueError):  # A parameter that cannot be encoded: our own fault.
            raise
        raise DatabaseUnavailable(
            f"The database is unavailable ({_describe(error)}): check that it is running."
        ) from error
    except asyncpg.InsufficientPrivilegeError as error:
        raise DatabaseUnavailable(
            f"The database refuses us ({_describe(error)}): make our role the owner of it."
        ) from error


def _describe(error: BaseException) -> str:
    return printable(str(error).partition("\n")[0]) or "it did not answer in time"
