"""Two workers under faults, with every promise checked from the sites' side afterwards.

    python benchmarks/soak.py --seconds 180

Exits 1 if an entry is lost or doubled, or a limit or pause is broken.
"""

import argparse
import asyncio
import gzip
import socket
import struct
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle

import psutil
from aiohttp import web
from rig import Rig, megabytes, open_rig, print_table

from youfeed import changes
from youfeed.errors import DatabaseUnavailable
from youfeed.feeds import stream

HOSTS, FEEDS_A_HOST = 8, 3
STORY_EVERY = 1.5
LEASE, PAUSE = 3, 3
# A request whose turn was granted just before a pause or a crash may still be on its way.
IN_FLIGHT = 0.35
SETTINGS = {
    "YOUFEED_MIN_INTERVAL": "1s",
    "YOUFEED_MAX_INTERVAL": "2s",
    "YOUFEED_LEASE": f"{LEASE}s",
    "YOUFEED_TIMEOUT": "2s",
    "YOUFEED_IMAGE_LOOKUPS": "0",
}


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
        return int((min(time.time(), self.stopped) - self.started) / STORY_EVERY) + 1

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
            f"<item><title>{feed} {n}</title><link>https://giornale.example/{feed}/{n}</link></item>"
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


class Soak:
    def __init__(self, rig: Rig, sites: Sites) -> None:
        self.rig = rig
        self.sites = sites
        self.workers = [rig.start("run", "--workers-only") for _ in range(2)]
        self.outages: list[tuple[float, float]] = []
        # Hosts may not be blamed for a 429 that no living process could write down.
        self.interruptions: list[tuple[float, float]] = []
        self.streamed: Counter[str] = Counter()
        self.memory: list[float] = []

    async def kill_a_worker(self) -> None:
        self.workers[1].kill()
        self.interruptions.append((time.time(), time.time()))
        self.workers[1] = self.rig.start("run", "--workers-only")

    async def freeze_a_worker(self) -> None:
        frozen_at = time.time()
        self.workers[0].suspend()
        await asyncio.sleep(LEASE + 2)
        self.workers[0].resume()
        self.interruptions.append((frozen_at, frozen_at))

    async def crash_the_database(self) -> None:
        server = self.rig.postgres
        keeper = server.parent()
        assert keeper
        keeper.suspend()  # Or it would start the server again at once.
        server.suspend()
        for process in (*server.children(), server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        crashed_at = time.time()
        await asyncio.sleep(3)
        self.outages.append((crashed_at, time.time()))
        self.interruptions.append((crashed_at, crashed_at))
        keeper.resume()

    async def follow_changes(self) -> None:
        cursor = changes.Cursor()
        while True:
            with suppress(DatabaseUnavailable):
                page = await stream.read(self.rig.db, cursor, 500, grouping=False)
                self.streamed.update(str(entry.title) for entry in page.entries)
                cursor = page.cursor
            self.memory.append(megabytes(self.workers[0]))
            await asyncio.sleep(0.2)

    async def run(self, seconds: float) -> float:
        """Returns how long after the last fault all entries were stored and streamed."""
        following = asyncio.create_task(self.follow_changes())
        while (
            len(self.sites.polls) < HOSTS * FEEDS_A_HOST and time.time() < self.sites.started + 60
        ):
            await asyncio.sleep(0.2)
        faults: list[Callable[[], Awaitable[None]]] = [
            self.kill_a_worker,
            self.freeze_a_worker,
            self.crash_the_database,
        ]
        until = time.time() + seconds
        for number, fault in enumerate(cycle(faults)):
            if number >= len(faults) and time.time() > until:
                break
            await fault()
            self.sites.faults[fault.__name__.replace("_", " ")] += 1
            await asyncio.sleep(4)
        self.sites.stopped = time.time()
        while len(self.streamed) < self.published and time.time() < self.sites.stopped + 90:
            await asyncio.sleep(0.2)
        following.cancel()
        return time.time() - self.sites.stopped

    @property
    def published(self) -> int:
        return self.sites.entries * HOSTS * FEEDS_A_HOST

    async def checks(self) -> list[tuple[str, float, float]]:
        """Each with its figure, and the most that it may be."""
        arrivals = self.sites.arrivals
        stored = Counter(row[0] for row in await self.rig.db.fetch("SELECT title FROM entries"))
        heard = [
            (at, host)
            for at, host in self.sites.pauses
            if not any(
                start - IN_FLIGHT < at < end + IN_FLIGHT for start, end in self.interruptions
            )
        ]
        in_pause = sum(
            host == paused and since + IN_FLIGHT < at < since + PAUSE
            for at, host in arrivals
            for since, paused in heard
        )
        in_outage = sum(a + IN_FLIGHT < at < b for at, _ in arrivals for a, b in self.outages)
        return [
            ("Entries not stored", self.published - len(stored), 0),
            ("Entries stored twice", stored.total() - len(stored), 0),
            ("Entries not on the change stream", self.published - len(self.streamed), 0),
            ("Entries twice on the change stream", self.streamed.total() - len(self.streamed), 0),
            ("Most requests a second to a host", peak(arrivals, lambda host: host), 2),
            ("Most requests a second to an address", peak(arrivals, address_of), 8),
            ("Requests inside a pause", in_pause, 0),
            ("Requests while the database was down", in_outage, 0),
            ("Workers that died by themselves", sum(w.poll() is not None for w in self.workers), 0),
        ]


def peak(arrivals: list[tuple[float, str]], lane_of: Callable[[str], str]) -> int:
    windows: defaultdict[str, list[float]] = defaultdict(list)
    most = 0
    for at, host in arrivals:
        window = windows[lane_of(host)]
        window[:] = [*(earlier for earlier in window if at - earlier < 1), at]
        most = max(most, len(window))
    return most


async def main(seconds: float) -> bool:
    bomb()
    async with open_rig() as rig:
        sites = Sites()
        runner = web.ServerRunner(web.Server(sites.answer, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.2", 0).start()
        port = runner.addresses[0][1]
        await web.TCPSite(runner, "127.0.0.3", port).start()
        hosts = [f"h{n}.test" for n in range(HOSTS)]
        resolve = ",".join(f"{host}={address_of(host)}" for host in hosts)
        rig.environment |= SETTINGS | {"YOUFEED_RESOLVE": f"{resolve},*=127.0.0.1"}
        urls = [f"http://{host}:{port}/{n}" for host in hosts for n in range(FEEDS_A_HOST)]
        rig.youfeed("import", "-", stdin="\n".join(urls))
        soak = Soak(rig, sites)
        recovery = await soak.run(seconds)
        checks = await soak.checks()
        rig.stop_all()
        await runner.cleanup()
    thirds = [
        max(soak.memory[len(soak.memory) * n // 3 :][: len(soak.memory) // 3]) for n in range(3)
    ]
    print(f"{soak.published} entries, {len(sites.arrivals)} requests. Faults: {dict(sites.faults)}")
    print(f"Caught up {recovery:.0f} s after the faults ended.")
    print(f"A worker's peak memory in each third of the run: {[round(mb) for mb in thirds]} MB")
    print_table(("Check", "Found", "At most"), *checks)
    return all(found <= most for _, found, most in checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=180, help="at least one of each fault")
    sys.exit(0 if asyncio.run(main(parser.parse_args().seconds)) else 1)
