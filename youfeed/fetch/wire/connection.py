"""A socket on the event loop, with or without TLS.

asyncio's own TLS transport holds a 256 KiB buffer for each connection, reads whether or not
anybody waits, and has no way to resume a session.
"""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from youfeed.errors import OurTrouble, Shortage
from youfeed.fetch.wire.readiness import Readiness

_T = TypeVar("_T")
_READ_SIZE = 64 * 1024
_SHORTAGES = {
    errno.EMFILE: Shortage.DESCRIPTORS,
    errno.ENFILE: Shortage.DESCRIPTORS,
    errno.EADDRNOTAVAIL: Shortage.PORTS,
    errno.EADDRINUSE: Shortage.PORTS,
    errno.ENOMEM: Shortage.MEMORY,
    errno.ENOBUFS: Shortage.MEMORY,
}


def raise_if_shortage(error: OSError, address: str = "") -> None:
    """Tell our machine's want of something from the other side's failure."""
    # With IPv6 it mostly means that the machine has no such address, and IPv4 is to be tried.
    lacks_ipv6 = error.errno == errno.EADDRNOTAVAIL and ":" in address
    # The numbers of TLS and resolver errors are not the system's.
    is_system_error = not isinstance(error, ssl.SSLError | socket.gaierror)
    if is_system_error and error.errno in _SHORTAGES and not lacks_ipv6:
        raise OurTrouble(_SHORTAGES[error.errno], describe(error)) from None


def describe(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error) or "no answer"


class Connection:
    def __init__(self, connected: socket.socket, readiness: Readiness) -> None:
        self._socket = connected
        self._readiness = readiness
        self.tls: ssl.SSLSocket | None = None

    @classmethod
    async def open(cls, address: str, port: int, readiness: Readiness) -> "Connection":
        with ExitStack() as on_failure:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            opened = on_failure.enter_context(socket.socket(family))
            opened.setblocking(False)
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if (error := opened.connect_ex((address, port))) == errno.EINPROGRESS:
                await readiness.wait(opened.fileno(), to_write=True)
                error = opened.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if error:
                raise OSError(error, os.strerror(error))
            on_failure.pop_all()
        return cls(opened, readiness)

    async def start_tls(
        self, context: ssl.SSLContext, host: str, session: ssl.SSLSession | None
    ) -> None:
        self._socket = self.tls = context.wrap_socket(
            self._socket, server_hostname=host, session=session, do_handshake_on_connect=False
        )
        await self._when_ready(self.tls.do_handshake)

    async def send(self, data: bytes) -> None:
        """The bytes leave before anything else runs, unless they overflow the kernel's buffer."""
        while data:
            sent = await self._when_ready(partial(self._socket.send, data), is_write=True)
            data = data[sent:]

    async def receive(self) -> bytes:
        """No bytes mean that the other side has hung up."""
        # A server that never stops talking must not keep the loop from other work and deadlines.
        await asyncio.sleep(0)
        return await self._when_ready(partial(self._socket.recv, _READ_SIZE))

    def is_quiet(self) -> bool:
        """Whether it is fit for a request: still open, and with nothing said unasked."""
        try:
            self._socket.recv(1)
        except (BlockingIOError, ssl.SSLWantReadError):
            return True
        except OSError:
            pass
        return False

    def certificate_expires(self) -> datetime | None:
        if not (certificate := self.tls and self.tls.getpeercert()):
            return None
        return datetime.fromtimestamp(ssl.cert_time_to_seconds(str(certificate["notAfter"])), UTC)

    def close(self) -> None:
        if self.tls:
            with suppress(OSError, ValueError):  # Says goodbye, and does not wait for the answer.
                self.tls.unwrap()
        self._socket.close()

    async def _when_ready(self, operation: Callable[[], _T], *, is_write: bool = False) -> _T:
        while True:
            try:
                return operation()
            except BlockingIOError:
                must_write = is_write
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wish:
                must_write = isinstance(wish, ssl.SSLWantWriteError)
            await self._readiness.wait(self._socket.fileno(), to_write=must_write)
