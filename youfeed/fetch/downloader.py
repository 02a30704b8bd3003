"""One request on one connection, with none of aiohttp's conveniences.

No cookies, redirects, retries, look-ups or requoting: the gate must see all that is sent.
"""

import asyncio
import asyncio.sslproto
import os
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import _SSL_CONTEXT_VERIFIED, Connection
from yarl import URL

from youfeed.display import duration, printable, size
from youfeed.errors import Cause, FetchError
from youfeed.fetch.bodies import Share
from youfeed.fetch.types import Request
from youfeed.urls import Url

# asyncio gives each TLS connection a 256 KiB buffer, though a TLS record is at most 16 KiB.
asyncio.sslproto.SSLProtocol.max_size = 32 * 1024

_KEEP_ALIVE = 2
_LISTS = ("link", "cache-control", "x-robots-tag")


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
    certificate_expires: datetime | None = None
    _deadline: asyncio.Timeout = field(init=False)
    _is_new_connection: bool = False

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Our own waiting does not count against the server's time."""
        loop = asyncio.get_running_loop()
        left = (self._deadline.when() or 0) - loop.time()
        self._deadline.reschedule(None)
        try:
            yield
        finally:
            self._deadline.reschedule(loop.time() + left)


_CALL: ContextVar[Call] = ContextVar("call")


class Reply:
    """A response whose headers have arrived."""

    def __init__(self, call: Call, response: aiohttp.ClientResponse) -> None:
        self._call = call
        self._response = response
        self.status = response.status
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in response.raw_headers:
            name, value = raw_name.decode("latin-1").lower(), raw_value.strip().decode("latin-1")
            if name in _LISTS and name in self.headers:
                self.headers[name] += f", {value}"
            self.headers.setdefault(name, value)

    @property
    def wire_bytes(self) -> int:
        return int(self._response.content.total_raw_bytes) if self.status != 304 else 0

    async def read(self, request: Request, max_body: int, share: Share) -> bytes:
        """Streamed, because a few kilobytes of gzip can unpack to gigabytes."""
        if request.first_bytes is None and (self._response.content_length or 0) > max_body:
            raise self._too_large(max_body)
        body = bytearray()
        while chunk := await self._response.content.readany():
            searched = max(len(body) - 32, 0)
            body += chunk
            if request.stop_at and (end := request.stop_at.search(body, searched)):
                return bytes(body[: end.start()])
            if request.first_bytes is not None:
                if len(body) >= request.first_bytes:
                    return bytes(body[: request.first_bytes])
            elif len(body) > max_body:
                raise self._too_large(max_body)
            share.grow(len(chunk))
            if share.must_wait:
                with self._call.off_the_clock():
                    await share.room()
        return bytes(body)

    async def peek(self, length: int) -> bytes:
        """The start of an error page. The status stands whatever happens to the rest."""
        body = b""
        try:
            with self._call.off_the_clock():
                async with asyncio.timeout(0.5):
                    while len(body) < length and (
                        chunk := await self._response.content.read(length)
                    ):
                        body += chunk
        except (TimeoutError, aiohttp.ClientError, aiohttp.http.HttpProcessingError):
            pass
        return body

    def _too_large(self, max_body: int) -> FetchError:
        return FetchError(
            Cause.TOO_LARGE,
            f"{self._call.url} is larger than {size(max_body)}: raise YOUFEED_MAX_BODY to read it.",
            status=self.status,
        )


class Downloader:
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self._session = aiohttp.ClientSession(
            # aiohttp has loaded the system's certificates already, which takes a while.
            connector=_Connector(tls or _SSL_CONTEXT_VERIFIED),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            middlewares=[_without_retries],
            read_bufsize=64 * 1024,
            max_line_size=64 * 1024,
            max_field_size=64 * 1024,
            max_headers=1000,
        )

    @asynccontextmanager
    async def exchange(self, call: Call) -> AsyncIterator[Reply]:
        url = call.url
        token = _CALL.set(call)
        try:
            async with (
                asyncio.timeout(call.timeout) as call._deadline,
                self._session.request(
                    "GET" if call.form is None else "POST",
                    URL(str(url), encoded=True),
                    headers=call.headers,
                    data=call.form,
                    allow_redirects=False,
                ) as response,
            ):
                yield Reply(call, response)
        except TimeoutError:
            raise _timed_out(call, FetchError) from None
        except aiohttp.ClientConnectionError:
            raise _dropped(url) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            is_cut = isinstance(error, aiohttp.ClientPayloadError)
            fault = "cut off or wrongly compressed" if is_cut else "not valid HTTP"
            raise FetchError(Cause.PROTOCOL, f"The response of {url} is {fault}.") from None
        finally:
            _CALL.reset(token)

    async def close(self) -> None:
        await self._session.close()


class _Connector(aiohttp.BaseConnector):
    """Connects to the call's address, and holds the connection back until it has clearance."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(limit=0, keepalive_timeout=_KEEP_ALIVE)
        self._tls = tls

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        call = _CALL.get()
        while True:
            call._is_new_connection = False
            connection = await super().connect(*arguments, **options)
            connected_at = time.monotonic()
            try:
                await self._clear(call, connection)
                return connection
            except WentStale:
                connection.close()
                if call._is_new_connection and time.monotonic() - connected_at < 1:
                    raise _dropped(call.url) from None
            except BaseException:
                connection.close()
                raise

    async def _clear(self, call: Call, connection: Connection) -> None:
        protocol, transport = connection.protocol, connection.transport
        if protocol is None or transport is None or connection.closed:
            raise WentStale
        # A kept connection may lead to an address that the name no longer has.
        if not call._is_new_connection and transport.get_extra_info("peername")[0] != call.address:
            raise WentStale
        if certificate := transport.get_extra_info("peercert"):
            expiry = ssl.cert_time_to_seconds(certificate["notAfter"])
            call.certificate_expires = datetime.fromtimestamp(expiry, UTC)
        with call.off_the_clock():
            if not await call.clearance(protocol.is_connected):
                protocol.force_close()
        if not all(value.isascii() for value in call.headers.values()):
            _RawBytes(protocol)

    async def _create_connection(self, *_: Any, **__: Any) -> ResponseHandler:
        call = _CALL.get()
        url = call.url
        secure: dict[str, Any] = {}
        if url.scheme == "https":
            secure = {"ssl": self._tls, "server_hostname": url.host, "ssl_shutdown_timeout": 1}
        try:
            async with asyncio.timeout(call.connect_timeout):
                _transport, protocol = await self._loop.create_connection(
                    self._factory, call.address, url.port, **secure
                )
        except TimeoutError:
            raise _timed_out(call, Unconnected) from None
        except ssl.SSLError as error:
            detail = getattr(error, "verify_message", None) or error.reason or "no handshake"
            raise Unconnected(
                Cause.TLS,
                f"TLS with {url.authority} failed ({printable(detail).rstrip('.')}): the site "
                "needs a valid certificate, or SSL_CERT_FILE must name its authority.",
            ) from None
        except OSError as error:
            detail = os.strerror(error.errno) if error.errno else "Connection closed"
            raise Unconnected(
                Cause.CONNECTION, f"{url.origin} cannot be reached ({detail}): check that it is up."
            ) from None
        call._is_new_connection = True
        return protocol


class _RawBytes:
    """Stands in for a transport for one write, to send header bytes that are not UTF-8.

    aiohttp encodes headers as UTF-8, which would change an ETag written in Latin-1.
    """

    def __init__(self, protocol: Any) -> None:
        self._protocol = protocol
        self._transport = protocol.transport
        protocol.transport = self

    def write(self, data: bytes) -> None:
        self._protocol.transport = self._transport
        self._transport.write(data.decode().encode("latin-1"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


async def _without_retries(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would silently send a GET again on seeing these errors."""
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise _dropped(_CALL.get().url) from None


def _dropped(url: Url) -> FetchError:
    return FetchError(Cause.CONNECTION, f"{url.origin} closed the connection without an answer.")


def _timed_out(call: Call, kind: type[FetchError]) -> FetchError:
    message = f"{call.url} timed out: it took over {duration(call.timeout)} (YOUFEED_TIMEOUT)."
    return kind(Cause.TIMEOUT, message)
