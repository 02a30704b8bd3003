"""What can be wrong with the database, how we notice, and how the operator is told."""

import asyncio
import errno
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from enum import StrEnum

import asyncpg

from youfeed.display import printable
from youfeed.errors import DatabaseUnavailable, YoufeedError

OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InternalClientError,
    asyncpg.InterfaceError,
)
# Silence is counted in ticks and not by the clock, so that a stall of our own counts only once.
_TICK = 0.25
_ASK_AFTER = 3
_FROZEN_AFTER = 16
_LONGEST_QUESTION = 10


class Trouble(StrEnum):
    """The values are public: `status` and the metrics give them."""

    UNREACHABLE = "unreachable"
    READ_ONLY = "read_only"
    DISK_FULL = "disk_full"

    @property
    def sentence(self) -> str:
        """Holds none of the server's own words, so that anyone may be shown it."""
        return _SENTENCES[self]


_SENTENCES = {
    Trouble.UNREACHABLE: "The database does not answer: check its server, disk and network.",
    Trouble.READ_ONLY: (
        "The database is read-only, as a standby is: promote it, or point YOUFEED_DATABASE_URL at "
        "the primary."
    ),
    Trouble.DISK_FULL: "The database's disk is full, and nothing is polled: free some space on it.",
}


class DatabaseTrouble(DatabaseUnavailable):
    def __init__(self, trouble: Trouble) -> None:
        super().__init__(trouble.sentence)
        self.trouble = trouble


def trouble_of(error: DatabaseUnavailable) -> Trouble:
    return error.trouble if isinstance(error, DatabaseTrouble) else Trouble.UNREACHABLE


def explain(error: BaseException) -> DatabaseUnavailable | None:
    """None for an error that is no outage, but a fault of the statement."""
    if isinstance(error, DatabaseUnavailable):
        return error
    if _is_disk_full(error):
        return DatabaseTrouble(Trouble.DISK_FULL)
    if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
        return DatabaseTrouble(Trouble.READ_ONLY)
    if isinstance(error, asyncpg.InsufficientPrivilegeError):
        return DatabaseUnavailable(
            f"The database refuses us ({describe(error)}): make our role the owner of it."
        )
    # A ValueError is a parameter that cannot be encoded: our own fault.
    if isinstance(error, OUTAGES) and not isinstance(error, ValueError):
        return DatabaseUnavailable(
            f"The database is unavailable ({describe(error)}): check that it is running."
        )
    return None


def describe(error: BaseException) -> str:
    return printable(str(error).partition("\n")[0]) or "it did not answer in time"


class Watchdog:
    """Notices a frozen database.

    When calls are waiting and none has ended for a moment, the server is asked a trivial question
    on a connection apart. While it answers, the calls may take as long as they need.
    """

    def __init__(
        self,
        connect: "Callable[[], Awaitable[asyncpg.Connection[asyncpg.Record]]]",
        hang_up: Callable[[], None],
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


def _is_disk_full(error: BaseException) -> bool:
    if isinstance(error, asyncpg.DiskFullError):
        # The SQLSTATE is the same when /dev/shm is too small for a parallel query.
        return error.as_dict().get("server_source_filename") != "dsm_impl.c"
    return getattr(error, "errno", None) == errno.ENOSPC
