"""The scheduler of `youfeed run`: a few APScheduler jobs, however many feeds there are."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from youfeed import log
from youfeed.admin import housekeeping
from youfeed.context import Context
from youfeed.errors import DatabaseUnavailable
from youfeed.metrics.store import processes
from youfeed.polling import websub
from youfeed.polling.rules.outcomes import Result
from youfeed.polling.worker import Poller
from youfeed.units import MINUTE
from youfeed.urls import shown

Job = Callable[[], Awaitable[object]]

_CLAIM_EVERY = 0.4


def log_poll(result: Result) -> None:
    feed = result.feed
    (log.warning if result.reason else log.info)(
        "poll",
        feed=feed.id,
        url=shown(feed.url),
        outcome=result.outcome,
        status=feed.last_status,
        new=result.new or None,
        edited=result.edited or None,
        next=feed.due_at,
        reason=result.reason,
    )


class Service:
    def __init__(
        self, context: Context, *, polls: bool = True, report: Callable[[Result], None] = log_poll
    ) -> None:
        self.poller = Poller(context, report)
        self._context = context
        self._polls = polls
        # A late run must still happen: the default drops one that is a second late.
        defaults = {"misfire_grace_time": None, "coalesce": True}
        self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults=defaults)
        self._last_beat = time.monotonic()
        self._outage: str | None = None

    @property
    def is_alive(self) -> bool:
        is_beating = time.monotonic() - self._last_beat < 4 * processes.HEARTBEAT
        return bool(self._scheduler.running) and is_beating

    def start(self) -> None:
        context, settings = self._context, self._context.settings
        self._every(processes.HEARTBEAT, self._beat)
        self._every(1, context.tallies.save)
        if self._polls:
            self._every(_CLAIM_EVERY, self.poller.claim_due)
            self._every(settings.lease / 5, self.poller.renew_leases)
            self._every(2, partial(housekeeping.keep_stream_current, context))
            self._every(min(MINUTE, settings.retention / 2), partial(housekeeping.expire, context))
            self._every(10 * MINUTE, partial(housekeeping.tidy, context))
            if settings.public_url:
                self._every(1, partial(websub.review_due, context))
        self._scheduler.start()

    async def stop(self) -> None:
        """Let the requests that are out finish, and hand back the feeds that are only waiting."""
        self._context.gate.stop_sending()
        # Before the shutdown, which cancels running jobs: leases are renewed during the drain.
        await self.poller.drain(grace=self._context.settings.timeout + 5)
        self._scheduler.shutdown()
        await asyncio.sleep(0)
        with suppress(DatabaseUnavailable):
            await processes.leave(self._context.db)

    async def _beat(self) -> None:
        self._last_beat = time.monotonic()
        await self._context.db.set_clock()
        await processes.beat(self._context.db, polls=self._polls)
        if self._outage:
            self._outage = None
            log.info("database_back")

    def _every(self, seconds: float, job: Job) -> None:
        now = datetime.now(UTC)
        self._scheduler.add_job(self._run, "interval", [job], seconds=seconds, next_run_time=now)

    async def _run(self, job: Job) -> None:
        try:
            await job()
        except DatabaseUnavailable as error:
            if not self._outage:
                self._outage = str(error)
                log.warning("database_away", reason=self._outage)
        except asyncio.CancelledError:
            return  # The shutdown, which APScheduler would log as an error.
        except Exception:
            log.bug("job_crashed")
