"""aiohttp's client on a connection that is open already. Every reach into its insides is here.

aiohttp would connect and send in one step, and give a connection to the next request as soon as
the body has arrived. We need the turn between the two steps, and to judge the body first.
"""

import asyncio
import asyncio.sslproto
import select
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any, cast

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import StreamWriter
from yarl import URL

from youfeed.fetch.tidying import MAX_FIELDS, MAX_HEAD, Malformed, Tidier

_BUFFER = 32 * 1024
# asyncio gives each TLS connection 256 KiB, which is 100 MB for a busy worker.
asyncio.sslproto.SSLProtocol.max_size = _BUFFER


class Connection(ResponseHandler):
    def __init__(self) -> None:
        super().__init__(asyncio.get_running_loop())
        self.tidier = Tidier()
        # What was wrong with the response, which aiohttp only knows as a lost connection.
        self._fault: BaseException | None = None
        self._is_asking = self._has_answer = False
        self._tcp: asyncio.Transport

    def __bool__(self) -> bool:
        """Not by its length, which is that of aiohttp's queue of responses."""
        return True

    @classmethod
    async def open(cls, address: str, port: int) -> "Connection":
        tcp, connection = await asyncio.get_running_loop().create_connection(cls, address, port)
        connection._tcp = tcp
        return connection

    def tunnelled(self) -> "Connection":
        """A fresh start on the same socket, once a proxy has agreed to CONNECT."""
        inner = Connection()
        inner._tcp = inner.transport = self._tcp
        self._tcp.set_protocol(inner)
        return inner

    async def start_tls(self, context: ssl.SSLContext, host: str, timeout: float) -> None:
        if self._tcp.is_closing():
            raise ConnectionResetError
        self.transport = await self._loop.start_tls(
            self._tcp, self, context, server_hostname=host, ssl_handshake_timeout=timeout
        )

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> aiohttp.ClientResponse:
        """Sends just these headers, before anything else runs, and waits for the answer's."""
        self.tidier, self._is_asking, self._has_answer = Tidier(), True, False
        async with aiohttp.ClientSession(
            connector=_Once(self),
            connector_owner=False,
            request_class=_Request,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            read_bufsize=_BUFFER,
            max_field_size=MAX_HEAD,
            max_headers=MAX_FIELDS + 1,
        ) as session:
            target = URL(url, encoded=True)
            try:
                return await session.request(
                    method, target, headers=headers, data=body, allow_redirects=False
                )
            except aiohttp.ClientError:
                usual = Malformed("not valid HTTP") if self._has_answer else ConnectionResetError()
                raise self._fault or usual from None

    async def receive(self, response: aiohttp.ClientResponse) -> bytes:
        """The next bytes of the body, or none at its end."""
        try:
            data = await response.content.readany()
        except aiohttp.ClientError:
            raise self._fault or Malformed("cut off") from None
        if self._fault and not data:
            raise self._fault
        return data

    def is_quiet(self) -> bool:
        """Whether it is fit for a request: still open, and with nothing sloppy or unasked said."""
        if self._tcp.is_closing() or self.should_close or not self.tidier.was_tidy:
            return False
        # The kernel knows of a goodbye before the loop does. A new connection may get TLS tickets.
        unread = select.poll()
        unread.register(self._tcp.get_extra_info("socket"), select.POLLIN)
        return not (self._has_answer and unread.poll(0))

    def certificate_expires(self) -> datetime | None:
        if not (certificate := self.transport and self.transport.get_extra_info("peercert")):
            return None
        return datetime.fromtimestamp(ssl.cert_time_to_seconds(certificate["notAfter"]), UTC)

    def hang_up(self) -> None:
        """Says TLS's goodbye, and does not hold a descriptor for the answer."""
        self._is_asking = False
        if self.transport and not self.transport.is_closing():
            self.transport.close()
        self._tcp.abort()

    def data_received(self, data: bytes) -> None:
        if not data:  # aiohttp's way to wake its parser.
            super().data_received(data)
        elif self._is_asking:
            self._has_answer = True
            self._pass_on(data)
        else:
            self.force_close()

    def eof_received(self) -> None:
        self.force_close()

    def connection_lost(self, exc: BaseException | None) -> None:
        if self._is_asking and not (self.tidier.is_complete or self._fault):
            if exc and not isinstance(exc, ConnectionError | ssl.SSLError):
                self._fault = exc  # Perhaps our own want of memory.
            elif self._has_answer and exc:
                self._fault = Malformed("cut off")
            elif self._has_answer:
                self._pass_on(b"")
        super().connection_lost(exc)

    def _pass_on(self, data: bytes) -> None:
        try:
            for piece in () if self._fault else self.tidier.feed(data):
                super().data_received(piece)
        except Malformed as fault:
            self._fault = fault
            self._tcp.abort()


class _Once(aiohttp.BaseConnector):
    """Lends one connection for one request, so that aiohttp cannot send a dropped one again."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._unused = [connection]

    async def connect(
        self, req: aiohttp.ClientRequest, *_: Any, **__: Any
    ) -> aiohttp.connector.Connection:
        if not self._unused:
            raise aiohttp.ServerDisconnectedError
        lent = self._unused.pop()
        return aiohttp.connector.Connection(self, req.connection_key, lent, self._loop)

    def _release(self, *_: Any, **__: Any) -> None:
        """The lender keeps or closes it."""


class _Request(aiohttp.ClientRequest):
    async def send(self, conn: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        protocol, transport = cast(Connection, conn.protocol), conn.transport
        if self.method == "CONNECT":  # RFC 9110, 9.3.6: it has no content, not even an empty one.
            self.headers.pop("Content-Length", None)
        if self.body or not transport:
            response = await super().send(conn)
            # On Python 3.11 a task writes later, perhaps after the turn. The head must not wait.
            if writer := response._stream_writer:
                cast(StreamWriter, writer).send_headers()
            return response
        # aiohttp writes UTF-8. We read Latin-1, and a validator goes back byte for byte.
        in_latin_1 = SimpleNamespace(
            is_closing=transport.is_closing,
            write=lambda head: transport.write(head.decode().encode("latin-1")),
        )
        protocol.transport = cast(asyncio.Transport, in_latin_1)
        try:
            return await super().send(conn)
        finally:
            protocol.transport = transport
