"""What the soak does to its two workers and their database."""

import asyncio
import os
import shutil
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import aiohttp
import psutil

if TYPE_CHECKING:
    from rig import Rig

_LASTING = 3
_CLIENTS = 60
_WORKER = [str(Path(__file__).with_name("soak_worker.py"))]
_LARGEST_DISK = 2 * 2**30
_FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


class Faults:
    def __init__(self, rig: "Rig", lease: float) -> None:
        self._rig = rig
        self._lease = lease
        self._clock = rig.folder / "clock"
        self._clock.write_text("+0")
        faked = {
            "LD_PRELOAD": str(_FAKETIME),
            "FAKETIME_TIMESTAMP_FILE": str(self._clock),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        self.workers = [
            rig.start("run", variables=faked if _FAKETIME else {}, program=_WORKER),
            rig.start("run", "--workers-only", program=_WORKER),
        ]
        self.outages: list[tuple[float, float]] = []
        # Hosts may not be blamed for a 429 that no living process could write down.
        self.interruptions: list[tuple[float, float]] = []
        self.bad_answers = 0

    def all(self, *, fill_disk: bool) -> list[Callable[[], Awaitable[None]]]:
        if fill_disk and shutil.disk_usage(self._rig.folder).total > _LARGEST_DISK:
            sys.exit("--fill-disk needs TMPDIR on a file system of at most 2 GiB.")
        return [
            *(self.kill_a_worker, self.freeze_a_worker, self.crash_the_database),
            *(self.freeze_the_database, self.take_away_descriptors, self.take_away_ports),
            *(self.take_away_memory, self.take_away_the_resolver, self.crowd_the_api),
            *([self.step_a_clock] if _FAKETIME else []),
            *([self.fill_the_disk] if fill_disk else []),
        ]

    async def kill_a_worker(self) -> None:
        self.workers[1].kill()
        self.interruptions.append((time.time(), time.time()))
        self.workers[1] = self._rig.start("run", "--workers-only", program=_WORKER)

    async def freeze_a_worker(self) -> None:
        frozen_at = time.time()
        self.workers[0].suspend()
        await asyncio.sleep(self._lease + 2)
        self.workers[0].resume()
        self.interruptions.append((frozen_at, frozen_at))

    async def crash_the_database(self) -> None:
        keeper = self._rig.postgres.parent()
        assert keeper
        keeper.suspend()  # Or it would start the server again at once.
        for process in self._freeze_postgres():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        await self._last_as_outage(_LASTING)
        keeper.resume()

    async def freeze_the_database(self) -> None:
        frozen = self._freeze_postgres()
        await self._last_as_outage(_LASTING + 2)
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.resume()

    async def take_away_descriptors(self) -> None:
        """No worker can open another."""
        limits = [worker.rlimit(psutil.RLIMIT_NOFILE) for worker in self.workers]
        for worker, (_, hard) in zip(self.workers, limits, strict=True):
            worker.rlimit(psutil.RLIMIT_NOFILE, (3, hard))
        await asyncio.sleep(_LASTING)
        for worker, limit in zip(self.workers, limits, strict=True):
            worker.rlimit(psutil.RLIMIT_NOFILE, limit)

    async def take_away_ports(self) -> None:
        await self._go_without("ports")

    async def take_away_memory(self) -> None:
        await self._go_without("memory")

    async def take_away_the_resolver(self) -> None:
        await self._go_without("resolver")

    async def crowd_the_api(self) -> None:
        """From another process, or the sites in this one would note their requests late."""
        address, token = await self._rig.address(), self._rig.environment["YOUFEED_API_TOKEN"]
        crowd = await asyncio.create_subprocess_exec(sys.executable, __file__, address, token)
        self.bad_answers += await crowd.wait()

    async def step_a_clock(self) -> None:
        """One worker's, by turns an hour back and an hour ahead."""
        (draft := self._clock.with_suffix(".new")).write_text(
            "+3600" if self._clock.read_text() == "-3600" else "-3600"
        )
        draft.replace(self._clock)

    async def fill_the_disk(self) -> None:
        ballast = self._rig.folder / "ballast"
        with ballast.open("wb") as file:
            room = shutil.disk_usage(ballast).free - 2**20
            await asyncio.to_thread(os.posix_fallocate, file.fileno(), 0, room)
        await asyncio.sleep(2)  # Until every worker has looked.
        await self._last_as_outage(_LASTING)
        ballast.unlink()

    async def _go_without(self, shortage: str) -> None:
        """Until a worker has met the shortage and said so, and a little longer."""
        flag, log = self._rig.folder / f"no {shortage}", self._rig.folder / "service.log"
        said_before = log.read_text().count(said := f"our_trouble shortage={shortage}")
        flag.touch()
        async with asyncio.timeout(30):
            while log.read_text().count(said) == said_before:
                await asyncio.sleep(0.2)
        await asyncio.sleep(1)
        flag.unlink()

    def _freeze_postgres(self) -> list[psutil.Process]:
        server = self._rig.postgres
        server.suspend()
        for child in (children := server.children()):
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        return [*children, server]

    async def _last_as_outage(self, seconds: float) -> None:
        began = time.time()
        await asyncio.sleep(seconds)
        self.outages.append((began, time.time()))
        self.interruptions.append((began, began))


async def _crowd(address: str, token: str) -> int:
    """Returns how many clients got an answer other than 200 and 503."""
    until = time.time() + _LASTING

    async def is_ill_served(client: aiohttp.ClientSession) -> bool:
        while time.time() < until:
            async with client.get("/v1/users/admin/entries?q=notizia&limit=1000") as response:
                await response.read()
                if response.status not in (200, 503):
                    return True
        return False

    headers = {"Authorization": f"Bearer {token}"}
    async with aiohttp.ClientSession(address, headers=headers) as client:
        return sum(await asyncio.gather(*(is_ill_served(client) for _ in range(_CLIENTS))))


if __name__ == "__main__":
    sys.exit(asyncio.run(_crowd(*sys.argv[1:])))
