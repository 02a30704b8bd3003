"""The soak's sites, which publish all the time and now and then misbehave."""

import asyncio
import gzip
import socket
import struct
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from aiohttp import web

HOSTS, FEEDS_A_HOST = 8, 3
ENTRY_EVERY = 1.5
PAUSE = 3


@dataclass
class Sites:
    """Hosts h0 to h7. Now and then h0 drips, h1 resets, h2 sends a bomb and h3 a 429."""

    started: float = field(default_factory=time.time)
    stopped: float = float("inf")
    arrivals: list[tuple[float, str]] = field(default_factory=list)
    pauses: list[tuple[float, str]] = field(default_factory=list)
    polls: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)

    @property
    def entries(self) -> int:
        return int((min(time.time(), self.stopped) - self.started) / ENTRY_EVERY) + 1

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        host = request.url.host or ""
        self.arrivals.append((time.time(), host))
        if request.path == "/robots.txt":
            return web.Response(status=404)
        feed = host + request.path
        self.polls[feed] += 1
        if self.polls[feed] % 3 == 2 and time.time() < self.stopped and host < "h4":
            return await self._misbehave(request, host)
        items = "".join(
            f"<item><title>{feed} {n}</title><description>Notizia</description>"
            f"<link>https://giornale.example/{feed}/{n}</link></item>"
            for n in range(self.entries, max(self.entries - 100, 0), -1)
        )
        return web.Response(text=f"<rss><channel><title>{feed}</title>{items}</channel></rss>")

    async def _misbehave(self, request: web.BaseRequest, host: str) -> web.StreamResponse:
        fault = ("drip", "reset", "bomb", "429")[int(host[1])]
        self.faults[fault] += 1
        if fault == "429":
            self.pauses.append((time.time(), host))
            return web.Response(status=429, headers={"Retry-After": str(PAUSE)})
        if fault == "bomb":
            return web.Response(body=bomb(), headers={"Content-Encoding": "gzip"})
        response = web.StreamResponse()
        with suppress(ConnectionError):
            await response.prepare(request)
            for _ in range(30 if fault == "drip" else 1):
                await response.write(b"<rss>")
                await asyncio.sleep(0.2)
        if request.transport:
            abruptly = struct.pack("ii", 1, 0)
            request.transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, abruptly
            )
            request.transport.abort()
        return response


@cache
def bomb() -> bytes:
    return gzip.compress(bytes(100_000_000), compresslevel=6)


def address_of(host: str) -> str:
    return f"127.0.0.{2 + int(host[1]) % 2}"
