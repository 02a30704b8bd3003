"""Two workers under faults, with every promise checked from the sites' side afterwards.

Then a hostile reader sits at every limit, while another reads on.

    python benchmarks/soak.py --seconds 180 --hostile 120

Exits 1 if an entry is lost or doubled, a limit or pause is broken, or the other reader suffers.
"""

import argparse
import asyncio
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import cycle

import soak_reader
from aiohttp import web
from rig import Rig, megabytes, open_rig, peaks_by_third, print_table
from soak_faults import Faults
from soak_sites import FEEDS_A_HOST, HOSTS, PAUSE, Sites, address_of, bomb

from youfeed.entries import changes
from youfeed.errors import Cause, DatabaseUnavailable
from youfeed.feeds import listing, stream

LEASE = 3
# A request whose turn was granted just before a pause or a crash may still be on its way.
IN_FLIGHT = 0.35
SETTINGS = {
    "YOUFEED_MIN_INTERVAL": "1s",
    "YOUFEED_MAX_INTERVAL": "2s",
    "YOUFEED_LEASE": f"{LEASE}s",
    "YOUFEED_TIMEOUT": "2s",
    "YOUFEED_IMAGE_LOOKUPS": "0",
    "YOUFEED_API_TOKEN": "soak",
    "YOUFEED_RESOLVE": "",  # soak_worker.py answers every look-up, with a loopback address.
}


class Soak:
    def __init__(self, rig: Rig, sites: Sites, faults: Faults) -> None:
        self.rig = rig
        self.sites = sites
        self.faults = faults
        self.streamed: Counter[str] = Counter()
        self.memory: list[float] = []
        # Feeds of the sites that behave, once shown as failing. A frozen worker does time out.
        self.blamed: set[int] = set()

    async def follow_changes(self) -> None:
        cursor = changes.Cursor()
        while True:
            with suppress(DatabaseUnavailable):
                page = await stream.read(self.rig.db, cursor, 500, grouping=False)
                self.streamed.update(str(entry.title) for entry in page.entries)
                cursor = page.cursor
                self.blamed.update(
                    feed.id
                    for feed in await listing.listing(self.rig.db, listing.Filter(troubled=True))
                    if feed.url > "http://h4" and feed.cause != Cause.TIMEOUT
                )
            self.memory.append(megabytes(self.faults.workers[0]))
            await asyncio.sleep(0.2)

    async def run(self, seconds: float, faults: Sequence[Callable[[], Awaitable[None]]]) -> float:
        """Returns how long after the last fault all entries were stored and streamed."""
        following = asyncio.create_task(self.follow_changes())
        while (
            len(self.sites.polls) < HOSTS * FEEDS_A_HOST and time.time() < self.sites.started + 60
        ):
            await asyncio.sleep(0.2)
        until = time.time() + seconds
        for number, fault in enumerate(cycle(faults)):
            if number >= len(faults) and time.time() > until:
                break
            await fault()
            self.sites.faults[fault.__name__.replace("_", " ")] += 1
            await asyncio.sleep(3)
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
                start - IN_FLIGHT < at < end + IN_FLIGHT for start, end in self.faults.interruptions
            )
        ]
        in_pause = sum(
            host == paused and since + IN_FLIGHT < at < since + PAUSE
            for at, host in arrivals
            for since, paused in heard
        )
        in_outage = sum(
            a + IN_FLIGHT < at < b for at, _ in arrivals for a, b in self.faults.outages
        )
        return [
            ("Entries not stored", self.published - len(stored), 0),
            ("Entries stored twice", stored.total() - len(stored), 0),
            ("Entries not on the change stream", self.published - len(self.streamed), 0),
            ("Entries twice on the change stream", self.streamed.total() - len(self.streamed), 0),
            ("Most requests a second to a host", peak(arrivals, lambda host: host), 2),
            ("Most requests a second to an address", peak(arrivals, address_of), 8),
            ("Requests inside a pause", in_pause, 0),
            ("Requests while the database was down", in_outage, 0),
            ("Healthy feeds blamed for our own trouble", len(self.blamed), 0),
            ("Clients that got neither 200 nor 503", self.faults.bad_answers, 0),
            (
                "Workers that died by themselves",
                sum(w.poll() is not None for w in self.faults.workers),
                0,
            ),
        ]


def peak(arrivals: list[tuple[float, str]], slot_of: Callable[[str], str]) -> int:
    windows: defaultdict[str, list[float]] = defaultdict(list)
    most = 0
    for at, host in arrivals:
        window = windows[slot_of(host)]
        window[:] = [*(earlier for earlier in window if at - earlier < 1), at]
        most = max(most, len(window))
    return most


async def main(seconds: float, hostile: float, *, fill_disk: bool) -> bool:
    bomb()
    async with open_rig() as rig:
        sites = Sites()
        runner = web.ServerRunner(web.Server(sites.answer, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.2", 0).start()
        port = runner.addresses[0][1]
        await web.TCPSite(runner, "127.0.0.3", port).start()
        hosts = [f"h{n}.test" for n in range(HOSTS)]
        rig.environment |= SETTINGS
        urls = [f"http://{host}:{port}/{n}" for host in hosts for n in range(FEEDS_A_HOST)]
        rig.youfeed("import", "-", stdin="\n".join(urls))
        faults = Faults(rig, LEASE)
        soak = Soak(rig, sites, faults)
        recovery = await soak.run(seconds, faults.all(fill_disk=fill_disk))
        checks = await soak.checks()
        rig.stop_all()
        await runner.cleanup()
    print(f"{soak.published} entries, {len(sites.arrivals)} requests. Faults: {dict(sites.faults)}")
    print(f"Caught up {recovery:.0f} s after the faults ended.")
    print(f"A worker's peak memory in each third of the run: {peaks_by_third(soak.memory)}")
    if hostile:
        checks += await soak_reader.run(hostile)
    print_table(("Check", "Found", "At most"), *checks)
    return all(found <= most for _, found, most in checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=180, help="at least one of each fault")
    parser.add_argument("--hostile", type=float, default=120, help="seconds; 0 leaves it out")
    parser.add_argument(
        "--fill-disk", action="store_true", help="TMPDIR is a small file system, and may be filled"
    )
    options = parser.parse_args()
    is_sound = asyncio.run(main(options.seconds, options.hostile, fill_disk=options.fill_disk))
    sys.exit(0 if is_sound else 1)
