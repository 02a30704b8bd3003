"""Lends a connection of ours to pg_dump, through a socket in a private folder.

The bundled pg_dump is built without TLS. This way it reaches whatever we reach, on the same terms,
and is never told a password.
"""

import asyncio
import struct
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from youfeed.db.connector import Connection, transport_of

_PORT = 5432
_REPORTED = ("server_version", "client_encoding", "standard_conforming_strings")


@asynccontextmanager
async def lend(connection: Connection) -> AsyncIterator[dict[str, str]]:
    """Yields the environment that leads one client to the connection. Terminate it afterwards."""
    greeting = _greeting(connection)
    server = transport_of(connection)
    # Not in TMPDIR, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="youfeed-", dir="/tmp") as folder:
        listener = await asyncio.get_running_loop().create_unix_server(
            lambda: _Client(server, greeting), f"{folder}/.s.PGSQL.{_PORT}"
        )
        try:
            yield {"PGHOST": folder, "PGPORT": str(_PORT), "PGUSER": "youfeed"}
        finally:
            listener.close()


class _Pipe(asyncio.Protocol):
    """Passes on what arrives, no faster than it is taken."""

    def __init__(self, other: asyncio.Transport) -> None:
        self.other = other

    def data_received(self, data: bytes) -> None:
        self.other.write(data)

    def pause_writing(self) -> None:
        self.other.pause_reading()

    def resume_writing(self) -> None:
        self.other.resume_reading()


class _Server(_Pipe):
    def __init__(self, client: asyncio.Transport, owner: asyncio.BaseProtocol) -> None:
        super().__init__(client)
        self._owner = owner

    def connection_lost(self, exc: Exception | None) -> None:
        self.other.close()
        self._owner.connection_lost(exc)  # Or it would go on to write to a closed transport.


class _Client(_Pipe):
    """Answers the startup message itself, as the server is past that."""

    def __init__(self, server: asyncio.Transport, greeting: bytes) -> None:
        super().__init__(server)
        self._greeting = greeting
        self._startup = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.other.set_protocol(_Server(self._transport, self.other.get_protocol()))

    def data_received(self, data: bytes) -> None:
        if not self._greeting:
            super().data_received(data)
            return
        self._startup += data
        if len(self._startup) >= max(int.from_bytes(self._startup[:4]), 8):  # Its own length.
            self._transport.write(self._greeting)
            self._greeting = b""


def _greeting(connection: Connection) -> bytes:
    """AuthenticationOk, ParameterStatus and ReadyForQuery of PostgreSQL's protocol."""
    settings = connection.get_settings()
    messages = [
        (b"R", bytes(4)),
        *((b"S", f"{name}\0{getattr(settings, name)}\0".encode()) for name in _REPORTED),
        (b"Z", b"I"),
    ]
    return b"".join(struct.pack("!ci", kind, len(body) + 4) + body for kind, body in messages)
