"""Opens one connection: to the embedded server, or to the one of YOUFEED_DATABASE_URL."""

import asyncio
import os
import secrets
import socket
import ssl
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import asyncpg

from youfeed import log
from youfeed.db.dsn import CONNECT_TIMEOUT, Dsn, invalid
from youfeed.db.embedded import EmbeddedServer, data_folder
from youfeed.db.embedded.layout import DATABASE, PORT, SUPERUSER
from youfeed.db.trouble import OUTAGES, DatabaseTrouble, Trouble, describe
from youfeed.errors import DatabaseUnavailable, UsageError
from youfeed.settings import Settings

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

_SESSION = {
    "jit": "off",
    "timezone": "UTC",
    # A frozen process must not keep its locks.
    "idle_in_transaction_session_timeout": "20s",
}
_NO_LIMITS = dict.fromkeys(("statement_timeout", "idle_in_transaction_session_timeout"), "0")
# A last resort, for one connection that hangs while the server answers others.
_LONGEST_STATEMENT = 900
# Seconds. A plan that was made for an empty table must not outlive its filling.
PLANS_KEPT = 10
_PRIMARY: dict[str, Any] = {"target_session_attrs": "read-write"}
_FAILURES = (*OUTAGES, asyncpg.PostgresError)
_BAD_PARAMETERS = (
    asyncpg.ClientConfigurationError,
    asyncpg.UndefinedObjectError,
    asyncpg.CantChangeRuntimeParamError,
)


class Connector:
    def __init__(self, settings: Settings) -> None:
        self.server: EmbeddedServer | None = None
        self._external: _ExternalServer | None = None
        if settings.database_url:
            _forget_hidden_home()
            dsn = Dsn(settings.database_url)
            for sentence in dsn.notices:
                log.notice(sentence, settings.log_format)
            self._external = _ExternalServer(dsn)
        else:
            self.server = EmbeddedServer(data_folder(settings))

    async def connect(
        self,
        session: Mapping[str, str] = {},
        longest_statement: float | None = _LONGEST_STATEMENT,
        plans_kept: float = PLANS_KEPT,
    ) -> Connection:
        options = {
            "command_timeout": longest_statement,
            "max_cached_statement_lifetime": plans_kept,
        }
        if self._external:
            return await self._external.connect({**_SESSION, **session}, options)
        assert self.server
        return await _connect_embedded(self.server, {**_SESSION, **session}, options)

    async def connect_for_long_work(self) -> Connection:
        """For a migration, a backup or a restore, which take as long as the data is large."""
        return await self.connect(_NO_LIMITS, None)


def transport_of(connection: Connection) -> asyncio.Transport:
    """Our one reach into asyncpg, which has no public way to its socket."""
    return cast(asyncio.Transport, cast(Any, connection)._transport)


class _ExternalServer:
    def __init__(self, dsn: Dsn) -> None:
        self._dsn = dsn
        self._urls = deque(dsn.urls)
        self._keeps_sessions = False

    async def connect(self, session: dict[str, str], options: dict[str, Any]) -> Connection:
        try:
            connection = await self._open(options)
            try:
                async with asyncio.timeout(self._dsn.connect_timeout):
                    await self._prepare(connection, {**self._dsn.session, **session})
            except BaseException:
                connection.terminate()
                raise
        except (*_FAILURES, ValueError) as error:
            raise _refusal(error) from error
        return connection

    async def _open(self, options: dict[str, Any]) -> Connection:
        """Of several hosts, the one that takes writes. Failing that, a standby can serve reads."""
        options = options | {
            "server_settings": dict(self._dsn.startup),
            "timeout": self._dsn.connect_timeout,
        }
        failures = []
        for wanted in (_PRIMARY, {}) if self._dsn.seeks_primary else ({},):
            for url in tuple(self._urls):
                try:
                    connection = await asyncpg.connect(url, **options | wanted)
                except OUTAGES as error:
                    failures.append(error)
                else:
                    self._urls.rotate(-self._urls.index(url))  # It is asked first next time.
                    return cast(Connection, connection)
        raise failures[-1]

    async def _prepare(self, connection: Connection, session: dict[str, str]) -> None:
        line = transport_of(connection).get_extra_info("socket")
        if line.family != socket.AF_UNIX:
            for option in self._dsn.socket_options:
                line.setsockopt(*option)
        if not self._keeps_sessions:
            await self._refuse_transaction_pooling(connection)
            self._keeps_sessions = True
        await connection.execute(
            "SELECT set_config(name, value, false) FROM unnest($1::text[], $2::text[]) "
            "AS settings (name, value)",
            list(session),
            list(session.values()),
        )

    async def _refuse_transaction_pooling(self, connection: Connection) -> None:
        """Our prepared statements and settings would be lost, and left to other programs."""

        async def holds(asked: Connection, condition: str) -> bool:  # And prepares nothing.
            return await asked.execute(f"SELECT WHERE {condition}") == "SELECT 1"

        # A pooler makes up the process id that it gives its clients.
        if await holds(connection, f"pg_backend_pid() = {connection.get_server_pid()}"):
            return
        mark = secrets.token_hex(8)
        is_marked = f"current_setting('youfeed.mark', true) = '{mark}'"
        await connection.execute(f"SET youfeed.mark = '{mark}'")
        other = await self._open({})
        try:
            async with other.transaction():  # Occupies our session, if the pooler lends it out.
                is_ours = not await holds(other, is_marked) and await holds(connection, is_marked)
        finally:
            other.terminate()
        if not is_ours:
            raise DatabaseUnavailable(
                "The database is behind a pooler in transaction mode, which loses our prepared "
                "statements: use pool_mode = session, or the server's direct address."
            )


async def _connect_embedded(
    server: EmbeddedServer, session: dict[str, str], options: dict[str, Any]
) -> Connection:
    options = options | {
        "port": PORT,
        "user": SUPERUSER,
        "database": DATABASE,
        "ssl": False,
        "timeout": CONNECT_TIMEOUT,
        "server_settings": {"application_name": "youfeed", **session},
    }
    retries = 50
    while True:
        folder = await server.socket_folder()
        try:
            return cast(Connection, await asyncpg.connect(host=[folder], **options))
        except OUTAGES as error:  # It has just crashed, and its keeper has yet to notice.
            if (retries := retries - 1) < 0 or isinstance(error, TimeoutError):
                raise
            await asyncio.sleep(0.1)


def _refusal(error: Exception) -> UsageError | DatabaseUnavailable:
    advice = "check YOUFEED_DATABASE_URL and that the server is running"
    if isinstance(error, asyncpg.DiskFullError):
        return DatabaseTrouble(Trouble.DISK_FULL)
    if isinstance(error, ssl.SSLCertVerificationError):
        advice = "name its authority's certificate with sslrootcert= in YOUFEED_DATABASE_URL"
    elif isinstance(error, _BAD_PARAMETERS):
        return invalid(describe(error))
    elif isinstance(error, ValueError):  # Its words may hold a part of the password.
        return invalid("write postgresql://user:password@host/database")
    return DatabaseUnavailable(f"The database cannot be reached ({describe(error)}): {advice}.")


def _forget_hidden_home() -> None:
    """asyncpg looks for certificates in ~/.postgresql, and fails if it may not look.

    That is so under systemd's ProtectHome, and where `sudo -u` leaves the caller's HOME.
    """
    try:
        (Path.home() / ".postgresql").stat()
    except PermissionError:
        os.environ["HOME"] = os.devnull
    except (OSError, RuntimeError):
        pass
