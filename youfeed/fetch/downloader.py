"""One request on one connection.

No cookies, redirects, retries, look-ups or requoting: the gate must see all that is sent. A general
client does those, and cannot hold a request back between its handshake and its turn.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime

from youfeed.display import duration, printable, size
from youfeed.errors import Cause, FetchError, OurTrouble, Shortage
from youfeed.fetch.bodies import Share
from youfeed.fetch.types import Request
from youfeed.fetch.wire import codings, messages
from youfeed.fetch.wire.connection import Connection, describe, raise_if_shortage
from youfeed.fetch.wire.messages import Malformed, ResponseParser
from youfeed.fetch.wire.pool import Pool, Route, descriptor_limit
from youfeed.fetch.wire.proxy import Proxy
from youfeed.fetch.wire.readiness import Readiness
from youfeed.fetch.wire.sessions import Sessions
from youfeed.urls import Url

# About 20 KB each.
_TLS_SESSIONS = 2000
# For a place among the connections, which hanging sites may all hold for a timeout each.
_TIMEOUTS_IN_LINE = 5


class Unconnected(FetchError):
    """No connection came about, so nothing was sent and another address may be tried."""


class WentStale(Exception):
    """The server closed the connection while it waited for its turn."""


@dataclass
class Call:
    url: Url
    address: str
    headers: dict[str, str]
    form: Mapping[str, str] | None
    timeout: float
    connect_timeout: float
    # Awaited once connected. The request leaves the moment it returns, and the connection is kept
    # for another request if it returns true. Its argument tells if the connection is still open.
    clearance: Callable[[Callable[[], bool]], Awaitable[bool]]
    wants_certificate: bool = False
    certificate_expires: datetime | None = None
    deadline: asyncio.Timeout = field(init=False)

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Our own waiting does not count against the server's time."""
        if self.deadline.expired():
            raise TimeoutError
        loop = asyncio.get_running_loop()
        left = (self.deadline.when() or 0) - loop.time()
        self.deadline.reschedule(None)
        try:
            yield
        finally:
            self.deadline.reschedule(loop.time() + left)


class Reply:
    """A response whose headers have arrived."""

    def __init__(
        self, call: Call, connection: Connection, parser: ResponseParser, unparsed: bytes
    ) -> None:
        self._call = call
        self._connection = connection
        self._parser = parser
        self._unparsed = unparsed
        self._message = parser.message
        self.status = parser.message.status
        self.headers = parser.message.headers
        self._decoder = codings.Decoder(self.headers)

    @property
    def wire_bytes(self) -> int:
        return self._message.body_bytes

    async def read(self, request: Request, max_body: int, share: Share) -> bytes:
        length = 0 if self._message.is_complete else int(self.headers.get("content-length", 0))
        if request.first_bytes is None and length > max_body:
            raise self._too_large(max_body)
        most = max(max_body, request.first_bytes or 0)
        body = bytearray()
        while (pieces := await self._next_pieces()) is not None:
            for piece in pieces:
                searched = max(len(body) - 32, 0)
                body += piece
                if request.stop_at and (end := request.stop_at.search(body, searched)):
                    return bytes(body[: end.start()])
                if request.first_bytes is not None and len(body) >= request.first_bytes:
                    return bytes(body[: request.first_bytes])
                if len(body) > most or self._decoder.largest > 2 * most:
                    raise self._too_large(max_body)
                share.grow(len(piece))
                if share.must_wait:
                    with self._call.off_the_clock():
                        await share.room()
        return bytes(body)

    async def peek(self, length: int) -> bytes:
        """The start of an error page. The status stands whatever happens to the rest."""
        body = b""
        with suppress(OSError, Malformed), self._call.off_the_clock():
            async with asyncio.timeout(0.5):
                while (pieces := await self._next_pieces()) is not None:
                    for piece in pieces:
                        body += piece
                        if max(len(body), self._decoder.largest // 8) >= length:
                            return body[:length]
        return body

    def leaves_connection_clean(self) -> bool:
        if self._unparsed:  # A redirect's short body has mostly come with its head.
            with suppress(Malformed):
                self._parser.feed_body(self._unparsed)
        return self._message.is_complete and self._parser.allows_reuse and self._decoder.is_tidy

    async def _next_pieces(self) -> Iterator[bytes] | None:
        message = self._message
        if message.is_complete:
            return None
        data, self._unparsed = self._unparsed or await self._receive(), b""
        self._parser.feed_body(data)
        if not data and self._decoder.is_midway:
            raise Malformed("cut off")
        pieces, message.pieces = message.pieces, []
        return self._decoder.unpack([b"".join(pieces)])

    async def _receive(self) -> bytes:
        try:
            return await self._connection.receive()
        except (ConnectionError, ssl.SSLError):
            raise Malformed("cut off") from None

    def _too_large(self, max_body: int) -> FetchError:
        return FetchError(
            Cause.TOO_LARGE,
            f"{self._call.url} is larger than {size(max_body)}: raise YOUFEED_MAX_BODY to read it.",
            status=self.status,
        )


class Downloader:
    def __init__(
        self,
        tls: ssl.SSLContext | None = None,
        proxy: Proxy | None = None,
        on_waiting: Callable[[OurTrouble], None] = lambda _: None,
    ) -> None:
        self._tls = tls or _verifying_context()
        self._proxy = proxy
        # The other half is for the database, the resolver and the clients of our own server.
        self._pool = Pool(descriptor_limit() // 2, on_waiting)
        self._readiness = Readiness()
        self._sessions = Sessions(0)

    def resume_tls_sessions(self, most: int = _TLS_SESSIONS) -> None:
        """For a process that will come back to its hosts. Any other would only pay for it."""
        self._sessions = Sessions(most)

    @asynccontextmanager
    async def exchange(self, call: Call) -> AsyncIterator[Reply]:
        url, route = call.url, Route(call.url.origin, call.address)
        headers = {"Host": url.authority, **call.headers, "Accept-Encoding": codings.ACCEPTED}
        method = "GET" if call.form is None else "POST"
        request = messages.request(method, url.target, headers, call.form)
        with _in_our_words(call):
            patience = _TIMEOUTS_IN_LINE * call.timeout
            async with self._pool.place(patience), asyncio.timeout(call.timeout) as deadline:
                call.deadline = deadline
                connection, may_keep = await self._cleared(call, route)
                try:
                    await connection.send(request)
                    reply = await _reply(call, connection)
                    self._sessions.keep(url.origin, connection)
                    yield reply
                except BaseException:
                    connection.close()
                    raise
                if may_keep and reply.leaves_connection_clean():
                    self._pool.keep(route, connection, reply.headers.get("keep-alive", ""))
                else:
                    connection.close()

    async def close(self) -> None:
        self._pool.close_idle()
        self._readiness.close()

    async def _cleared(self, call: Call, route: Route) -> tuple[Connection, bool]:
        """A connection whose turn has come, and whether it is worth keeping afterwards."""
        while True:
            kept = self._pool.take(route)
            connection = kept or await self._connect(call)
            connected_at = time.monotonic()
            try:
                if call.wants_certificate:
                    call.certificate_expires = connection.certificate_expires()
                with call.off_the_clock():
                    return connection, await call.clearance(connection.is_quiet)
            except BaseException as error:
                connection.close()
                if not isinstance(error, WentStale):
                    raise
            if not kept and time.monotonic() - connected_at < 1:
                raise ConnectionResetError

    async def _connect(self, call: Call) -> Connection:
        url, proxy, readiness = call.url, self._proxy, self._readiness
        connection = None
        if proxy:
            with call.off_the_clock():
                connection = await proxy.reach(call.timeout, readiness)
        try:
            with _as_unconnected(call):
                async with asyncio.timeout(call.connect_timeout):
                    if not connection:
                        connection = await Connection.open(call.address, url.port, readiness)
                    if proxy:
                        await proxy.tunnel(connection, call.address, url.port)
                    if url.scheme == "https":
                        session = self._sessions.offer(url.origin, connection)
                        await connection.start_tls(self._tls, url.host, session)
                    return connection
        except BaseException:
            if connection:
                connection.close()
            raise


async def _reply(call: Call, connection: Connection) -> Reply:
    parser = ResponseParser()
    if not (data := await connection.receive()):
        raise ConnectionResetError
    while (rest := parser.feed_head(data)) is None:
        data = await connection.receive()
    return Reply(call, connection, parser, rest)


def _verifying_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


@contextmanager
def _as_unconnected(call: Call) -> Iterator[None]:
    url = call.url
    try:
        yield
    except TimeoutError:
        raise Unconnected(Cause.TIMEOUT, _timed_out(call)) from None
    except (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError):
        raise Unconnected(Cause.CONNECTION, _unreachable(url, "Connection closed")) from None
    except ssl.SSLError as error:
        detail = getattr(error, "verify_message", None) or error.reason or "no handshake"
        raise Unconnected(
            Cause.TLS,
            f"TLS with {url.authority} failed ({printable(detail).rstrip('.')}): the site "
            "needs a valid certificate, or SSL_CERT_FILE must name its authority.",
        ) from None
    except OSError as error:
        raise_if_shortage(error, call.address)
        raise Unconnected(Cause.CONNECTION, _unreachable(url, describe(error))) from None


@contextmanager
def _in_our_words(call: Call) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise FetchError(Cause.TIMEOUT, _timed_out(call)) from None
    except Malformed as fault:
        raise FetchError(Cause.PROTOCOL, f"The response of {call.url} is {fault}.") from None
    except MemoryError:
        raise OurTrouble(Shortage.MEMORY, f"while reading {call.url}") from None
    except OSError as error:
        raise_if_shortage(error)
        message = f"{call.url.origin} closed the connection without an answer."
        raise FetchError(Cause.CONNECTION, message) from None


def _unreachable(url: Url, detail: str) -> str:
    return f"{url.origin} cannot be reached ({detail}): check that it is up."


def _timed_out(call: Call) -> str:
    return f"{call.url} timed out: it took over {duration(call.timeout)} (YOUFEED_TIMEOUT)."
