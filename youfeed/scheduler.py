"""Runs a process's periodic jobs on APScheduler: a few, however many feeds there are."""

import asyncio
import operator
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from youfeed import log
from youfeed.db import counters
from youfeed.db.database import Database
from youfeed.db.trouble import Trouble, trouble_of
from youfeed.errors import DatabaseUnavailable
from youfeed.threads import Tasks

Job = Callable[[], Awaitable[object]]

# Smaller differences are the noise of measuring the database's clock.
_CLOCK_STEP = 5


class Scheduler:
    """Its heartbeat tells other processes that this one is alive, and whether it `polls`."""

    def __init__(self, db: Database, *, polls: bool, after_clock_step: Job) -> None:
        self._db = db
        self._polls = polls
        self._after_clock_step = after_clock_step
        self._tasks = Tasks()
        # A late run must still happen: the default drops one that is a second late.
        defaults = {"misfire_grace_time": None, "coalesce": True}
        self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults=defaults)
        self._made_at = datetime.now(UTC)
        self._last_beat = time.monotonic()
        self._outages: set[Trouble] = set()

    @property
    def is_alive(self) -> bool:
        is_beating = time.monotonic() - self._last_beat < 4 * counters.HEARTBEAT
        return bool(self._scheduler.running) and is_beating

    def every(self, seconds: float, job: Job, *, in_use: float | None = None) -> None:
        """With `in_use`, a job that returns true is repeated at that shorter interval.

        All count from one moment, so that jobs share a wake-up where their intervals allow.
        """
        if in_use:
            job = partial(_repeat, job, in_use)
        self._scheduler.add_job(
            self._run, "interval", [job], seconds=seconds, next_run_time=self._made_at
        )

    def start(self) -> None:
        self.every(counters.HEARTBEAT, self._beat)
        self._scheduler.start()
        self._tasks.start(self._watch_clocks())

    async def stop(self) -> None:
        """Cancels the jobs that are running."""
        self._scheduler.shutdown()
        await self._tasks.stop()
        await asyncio.sleep(0)
        with suppress(DatabaseUnavailable):
            await counters.leave(self._db)

    async def _beat(self) -> None:
        self._last_beat = time.monotonic()
        await self._db.set_clock()
        await counters.beat(self._db, polls=self._polls)
        await self._db.require_room()
        if self._outages:
            self._outages.clear()
            log.info("database_back")

    async def _watch_clocks(self) -> None:
        """No job, as APScheduler goes by the wall clock and would sleep through a step back."""
        before = self._clocks()
        while True:
            await asyncio.sleep(1)
            steps = map(operator.sub, self._clocks(), before)
            if abs(step := max(steps, key=abs)) > _CLOCK_STEP:
                log.warning("clock_stepped", seconds=round(step))
                await self._run(self._db.set_clock)
                await self._run(self._after_clock_step)
                now = datetime.now(UTC)
                for job in self._scheduler.get_jobs():
                    job.modify(next_run_time=now)
                before = self._clocks()

    def _clocks(self) -> tuple[float, float]:
        """Ours and the database's, each against one that never jumps."""
        return time.time() - time.monotonic(), self._db.now().timestamp() - time.monotonic()

    async def _run(self, job: Job) -> None:
        try:
            await job()
        except DatabaseUnavailable as error:
            trouble = trouble_of(error)
            if trouble not in self._outages:  # Each cause is logged once, until all is well.
                self._outages.add(trouble)
                log.warning("database_away", cause=trouble, reason=str(error))
        except asyncio.CancelledError:
            return  # The shutdown, which APScheduler would log as an error.
        except Exception:
            log.bug("job_crashed")


async def _repeat(job: Job, seconds: float) -> None:
    while await job():
        await asyncio.sleep(seconds)
