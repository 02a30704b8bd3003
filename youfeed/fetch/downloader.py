"""One request on one connection, which is opened first and then waits for the request's turn.

No cookies, redirects, retries, look-ups or requoting: the gate must see all that is sent.
"""

from __future__ import annotations

import asyncio
import re
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from youfeed.display import duration, size
from youfeed.errors import Cause, FetchError, OurTrouble, Shortage
from youfeed.fetch import bodies
from youfeed.fetch.bodies import Share
from youfeed.fetch.tidying import Malformed
from youfeed.fetch.tls import explain, verifying_context
from youfeed.fetch.troubles import describe, descriptor_limit, raise_if_shortage
from youfeed.fetch.types import Request
from youfeed.urls import Url

if TYPE_CHECKING:
    from aiohttp import ClientResponse

    from youfeed.fetch.connection import Connection


# Enough for a worker with a backlog to come back for the feed after robots.txt.
KEEP_ALIVE = 15
_STATED_TIMEOUT = re.compile(r"\btimeout=([0-9]{1,6})", re.IGNORECASE)
# For a place among the connections, which hanging sites may all hold for a timeout each.
_TIMEOUTS_IN_LINE = 5
_LISTS = ("link", "cache-control", "x-robots-tag", "content-encoding", "transfer-encoding")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# How proxies say that they tried the site and could not reach it.
_SITE_IS_UNREACHABLE = (500, 502, 503, 504)

# An origin and an address: a connection to one that the name has ceased to have is not used again.
_Route = tuple[str, str]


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

    def __init__(self, call: Call, connection: Connection, response: ClientResponse) -> None:
        self._call = call
        self._connection = connection
        self._response = response
        self.status = response.status
        # Names in lower case; values in Latin-1, so that no byte is lost.
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in response.raw_headers:
            name, value = raw_name.decode().lower(), raw_value.strip().decode("latin-1")
            if name not in self.headers:
                self.headers[name] = value
            elif name in _LISTS:
                self.headers[name] += f", {value}"
        self._decoder = bodies.Decoder(self.headers)

    @property
    def wire_bytes(self) -> int:
        return self._response.content.total_bytes

    async def read(self, request: Request, max_body: int, share: Share) -> bytes:
        length = (
            0 if self._response.content.at_eof() else int(self.headers.get("content-length", 0))
        )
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
        return self._connection.is_quiet() and self._decoder.is_tidy

    async def _next_pieces(self) -> Iterator[bytes] | None:
        if data := await self._connection.receive(self._response):
            return self._decoder.unpack([data])
        # A body without a length has only its compression to show that it is not whole.
        if self._connection.tidier.ended_by_hanging_up and self._decoder.is_midway:
            raise Malformed("cut off")
        return None

    def _too_large(self, max_body: int) -> FetchError:
        return FetchError(
            Cause.TOO_LARGE,
            f"{self._call.url} is larger than {size(max_body)}: raise YOUFEED_MAX_BODY to read it.",
            status=self.status,
        )


class Proxy:
    """The operator's outbound proxy.

    Every request goes through a tunnel, http too. Given a whole URL a proxy would resolve the name
    again, past the address guard, and its own error pages could not be told from the site's.
    """

    def __init__(self, url: Url, resolve: Callable[[str], Awaitable[list[str]]]) -> None:
        self._url = url
        self._resolve = resolve

    async def reach(self, patience: float) -> Connection:
        try:
            addresses = await self._resolve(self._url.host)
        except FetchError:
            raise self._trouble("cannot be resolved") from None
        problem = ""
        for address in addresses:
            try:
                async with asyncio.timeout(patience / len(addresses)):
                    return await _open(address, self._url.port)
            except OSError as error:
                raise_if_shortage(error, address)
                problem = problem or describe(error)
        raise self._trouble(f"cannot be reached ({problem})")

    async def tunnel(self, connection: Connection, address: str, port: int) -> Connection:
        """Raises `OSError`, as a direct connection would, if the fault is the site's."""
        target = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
        headers = {"Host": target}
        if self._url.userinfo:
            headers["Proxy-Authorization"] = self._url.basic_credentials
        try:
            response = await connection.request("CONNECT", f"http://{target}", headers)
        except (OSError, Malformed):
            raise self._trouble("hung up without an answer") from None
        response.close()
        status = response.status
        if status in _SITE_IS_UNREACHABLE:
            raise ConnectionError(f"the proxy answered {status}")
        if status in (401, 407):
            raise self._trouble(f"answered {status}, as it wants another user or password")
        if status >= 300:
            raise self._trouble(f"answered {status} to CONNECT, which it must allow to port {port}")
        return connection.tunnelled()

    def _trouble(self, detail: str) -> OurTrouble:
        return OurTrouble(Shortage.PROXY, f"{self._url.authority} {detail}")


class _Pool:
    """Keeps connections within the process's descriptors, and idle ones for a moment.

    aiohttp's own pool puts no bound on idle connections, and does not read `Keep-Alive`.
    """

    def __init__(self, most: int, on_waiting: Callable[[OurTrouble], None]) -> None:
        self._on_waiting = on_waiting
        self._most = most
        self._places = asyncio.Semaphore(most)
        self._in_use = 0
        # Eldest first, each with the timer that closes it.
        self._idle: dict[_Route, tuple[Connection, asyncio.TimerHandle]] = {}

    @asynccontextmanager
    async def place(self, patience: float) -> AsyncIterator[None]:
        """Wait for the right to have one connection open."""
        if self._places.locked():
            detail = f"requests wait for one of {self._most} connections"
            self._on_waiting(trouble := OurTrouble(Shortage.DESCRIPTORS, detail))
            try:
                async with asyncio.timeout(patience):
                    await self._places.acquire()
            except TimeoutError:
                raise trouble from None
        else:
            await self._places.acquire()
        self._in_use += 1
        try:
            yield
        finally:
            self._in_use -= 1
            self._places.release()

    def take(self, route: _Route) -> Connection | None:
        """An idle connection, or else room for a new one."""
        if route in self._idle:
            connection, timer = self._idle.pop(route)
            timer.cancel()
            if connection.is_quiet():
                return connection
            connection.hang_up()
        while self._idle and len(self._idle) + self._in_use > self._most:
            self._drop(next(iter(self._idle)))
        return None

    def keep(self, route: _Route, connection: Connection, keep_alive_header: str) -> None:
        if route in self._idle:
            self._drop(route)
        # We hang up a second before the server would, or a request could cross its goodbye.
        stated = _STATED_TIMEOUT.search(keep_alive_header)
        seconds = min(int(stated[1]) - 1, KEEP_ALIVE) if stated else KEEP_ALIVE
        timer = asyncio.get_running_loop().call_later(seconds, self._drop, route)
        self._idle[route] = (connection, timer)

    def close_idle(self) -> None:
        for route in list(self._idle):
            self._drop(route)

    def _drop(self, route: _Route) -> None:
        connection, timer = self._idle.pop(route)
        timer.cancel()
        connection.hang_up()


class Downloader:
    def __init__(
        self,
        tls: ssl.SSLContext | None = None,
        proxy: Proxy | None = None,
        on_waiting: Callable[[OurTrouble], None] = lambda _: None,
    ) -> None:
        self._tls = tls or verifying_context()
        self._proxy = proxy
        # The other half is for the database, the resolver and the clients of our own server.
        self._pool = _Pool(descriptor_limit() // 2, on_waiting)

    @asynccontextmanager
    async def exchange(self, call: Call) -> AsyncIterator[Reply]:
        url, route = call.url, (call.url.origin, call.address)
        headers = {"Host": url.authority, **call.headers, "Accept-Encoding": bodies.ACCEPTED}
        # No header may hold a control character, though a server's own validator can.
        headers = {name: value for name, value in headers.items() if not _CONTROL.search(value)}
        method, body = "GET", None
        if call.form is not None:
            method, body = "POST", urlencode(call.form).encode()
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        with _in_our_words(call):
            patience = _TIMEOUTS_IN_LINE * call.timeout
            async with self._pool.place(patience), asyncio.timeout(call.timeout) as deadline:
                call.deadline = deadline
                connection, may_keep = await self._cleared(call, route)
                try:
                    response = await connection.request(method, str(url), headers, body)
                    with closing(response):
                        yield (reply := Reply(call, connection, response))
                except BaseException:
                    connection.hang_up()
                    raise
                if may_keep and reply.leaves_connection_clean():
                    self._pool.keep(route, connection, reply.headers.get("keep-alive", ""))
                else:
                    connection.hang_up()

    async def close(self) -> None:
        self._pool.close_idle()

    async def _cleared(self, call: Call, route: _Route) -> tuple[Connection, bool]:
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
                connection.hang_up()
                if not isinstance(error, WentStale):
                    raise
            if not kept and time.monotonic() - connected_at < 1:
                raise ConnectionResetError

    async def _connect(self, call: Call) -> Connection:
        url, proxy = call.url, self._proxy
        connection = None
        if proxy:
            with call.off_the_clock():
                connection = await proxy.reach(call.timeout)
        try:
            with _as_unconnected(call):
                async with asyncio.timeout(call.connect_timeout):
                    if not connection:
                        connection = await _open(call.address, url.port)
                    if proxy:
                        connection = await proxy.tunnel(connection, call.address, url.port)
                    if url.scheme == "https":
                        await connection.start_tls(self._tls, url.host, 2 * call.timeout)
                    return connection
        except BaseException:
            if connection:
                connection.hang_up()
            raise


async def _open(address: str, port: int) -> Connection:
    # aiohttp is slow to import, and most commands send no request.
    from youfeed.fetch.connection import Connection

    return await Connection.open(address, port)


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
        raise Unconnected(Cause.TLS, f"TLS with {url.authority} failed {explain(error)}.") from None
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
