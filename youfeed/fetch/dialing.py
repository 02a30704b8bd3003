"""Reaching a server: whom TLS trusts, the operator's proxy, and what a failure means."""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from youfeed.display import duration, printable
from youfeed.errors import Cause, FetchError, OurTrouble, Shortage
from youfeed.fetch.troubles import describe, raise_if_shortage
from youfeed.fetch.types import Download, Unconnected
from youfeed.urls import Url

P = TypeVar("P", bound=asyncio.Protocol)

_PROXY_ANSWER = re.compile(rb"HTTP/\S+ +([2-5][0-9]{2}).*?\n\r?\n", re.DOTALL)
_LONGEST_PROXY_ANSWER = 16 * 1024
# How proxies say that they tried the site and could not reach it.
_SITE_IS_UNREACHABLE = (500, 502, 503, 504)
# OpenSSL's X509_V_ERR_ codes. It cannot tell a missing link of a chain from an unknown end.
_NO_ISSUER = (2, 20, 21)
_SELF_SIGNED = (18, 19)
_NOTHING_IN_COMMON = (
    "SSLV3_ALERT_HANDSHAKE_FAILURE",
    "TLSV1_ALERT_INSUFFICIENT_SECURITY",
    "TLSV1_ALERT_PROTOCOL_VERSION",
    "UNSUPPORTED_PROTOCOL",
    "UNSAFE_LEGACY_RENEGOTIATION_DISABLED",
    "DH_KEY_TOO_SMALL",
    "WRONG_SIGNATURE_TYPE",
)


def verifying_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # On by default from Python 3.13, it refuses many private authorities that curl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    return context


def explain(error: ssl.SSLError) -> str:
    """OpenSSL's words in brackets, and then the way out."""
    if isinstance(error, ssl.SSLCertVerificationError):
        detail, advice = error.verify_message, "the server needs a valid certificate"
        if error.verify_code in _NO_ISSUER:
            advice = (
                "the server must send its intermediate certificate too, "
                "or SSL_CERT_FILE must name its authority if that is private"
            )
        elif error.verify_code in _SELF_SIGNED:
            advice += ", or SSL_CERT_FILE must name its authority"
    else:
        detail, advice = error.reason or "no handshake", "check that the server speaks TLS there"
        if error.reason in _NOTHING_IN_COMMON:
            advice = "the server must offer TLS 1.2 or later, with a current cipher"
    return f"({printable(detail).rstrip('.')}): {advice}"


def timed_out(call: Download) -> str:
    return f"{call.url} timed out: it took over {duration(call.timeout)} (YOUFEED_TIMEOUT)."


@asynccontextmanager
async def connecting(call: Download) -> AsyncIterator[None]:
    """Limits the time to connect, and raises `Unconnected` for a failure that is the site's."""
    url = call.url
    try:
        async with asyncio.timeout(call.connect_timeout):
            yield
    except TimeoutError:
        raise Unconnected(Cause.TIMEOUT, timed_out(call)) from None
    except (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError):
        raise _unreachable(url, "Connection closed") from None
    except ssl.SSLError as error:
        raise Unconnected(Cause.TLS, f"TLS with {url.authority} failed {explain(error)}.") from None
    except OSError as error:
        raise_if_shortage(error, call.address)
        raise _unreachable(url, describe(error)) from None


def _unreachable(url: Url, detail: str) -> Unconnected:
    message = f"{url.origin} cannot be reached ({detail}): check that it is up."
    return Unconnected(Cause.CONNECTION, message)


class Proxy:
    """The operator's outbound proxy.

    Every request goes through a tunnel, http too. Given a whole URL a proxy would resolve the name
    again, past the address guard, and its own error pages could not be told from the site's.
    """

    def __init__(self, url: Url, resolve: Callable[[str], Awaitable[list[str]]]) -> None:
        self._url = url
        self._resolve = resolve

    async def connect(self, call: Download, tls: ssl.SSLContext, protocol: Callable[[], P]) -> P:
        url = call.url
        with call.off_the_clock():
            tunnel = await self._reach(call.timeout)
        async with connecting(call):
            try:
                await self._open_tunnel(tunnel, call.address, url.port)
            except BaseException:
                tunnel.close()
                raise
            context, name = (tls, url.host) if url.scheme == "https" else (None, None)
            _, connection = await asyncio.get_running_loop().create_connection(
                protocol, sock=tunnel, ssl=context, server_hostname=name
            )
            return connection

    async def _reach(self, patience: float) -> socket.socket:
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

    async def _open_tunnel(self, tunnel: socket.socket, address: str, port: int) -> None:
        """Raises `OSError`, as a direct connection would, if the fault is the site's."""
        target = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
        head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
        if self._url.userinfo:
            head += f"Proxy-Authorization: {self._url.basic_credentials}\r\n"
        if not (status := await _status_of(tunnel, f"{head}\r\n")):
            raise self._trouble("hung up without an answer")
        if status in _SITE_IS_UNREACHABLE:
            raise ConnectionError(f"the proxy answered {status}")
        if status in (401, 407):
            raise self._trouble(f"answered {status}, as it wants another user or password")
        if status >= 300:
            raise self._trouble(f"answered {status} to CONNECT, which it must allow to port {port}")

    def _trouble(self, detail: str) -> OurTrouble:
        return OurTrouble(Shortage.PROXY, f"{self._url.authority} {detail}")


async def _open(address: str, port: int) -> socket.socket:
    opened = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        opened.setblocking(False)
        await asyncio.get_running_loop().sock_connect(opened, (address, port))
    except BaseException:
        opened.close()
        raise
    return opened


async def _status_of(tunnel: socket.socket, request: str) -> int | None:
    """Nothing follows the proxy's answer, as the site only speaks when it is spoken to."""
    loop, answer = asyncio.get_running_loop(), b""
    with suppress(OSError):
        await loop.sock_sendall(tunnel, request.encode())
        while len(answer) < _LONGEST_PROXY_ANSWER and (data := await loop.sock_recv(tunnel, 4096)):
            answer += data
            if head := _PROXY_ANSWER.match(answer):
                return int(head[1])
    return None
