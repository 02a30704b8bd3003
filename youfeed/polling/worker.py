"""Claims due feeds and polls them concurrently, keeping their leases alive meanwhile."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from youfeed import log
from youfeed.db.database import Database
from youfeed.errors import Cause, DatabaseUnavailable, FetchError
from youfeed.feeds import Feed
from youfeed.metrics import Metrics
from youfeed.polling.images import ImageLookups
from youfeed.polling.poll import Poller
from youfeed.polling.store import queue
from youfeed.polling.types import DEFERRED, HELD, LOST, Failure, Result
from youfeed.settings import Settings
from youfeed.urls import shown

_CLAIMED_AT_ONCE = 100
# The polls under way grow by no more, so that we notice in time when we cannot keep up with them.
_MORE_A_SECOND = 300


def claim_interval(settings: Settings) -> float:
    """Seconds between a service's claims. Polls that start together share their statements."""
    return min(max(settings.min_interval / 100, 0.4), 2)


def log_poll(result: Result) -> None:
    (log.warning if result.reason else log.info)(
        "poll",
        feed=result.feed_id,
        url=shown(result.url),
        outcome=result.outcome,
        status=result.status,
        new=result.new or None,
        edited=result.edited or None,
        next=result.due_at,
        reason=result.reason,
    )


@dataclass
class _Claim:
    feed: Feed
    # By the monotonic clock, and no later than in the database.
    expires: float


class Worker:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        metrics: Metrics,
        poller: Poller,
        images: ImageLookups,
        report: Callable[[Result], None],
    ) -> None:
        self._report = report
        self._settings = settings
        self._db = db
        self._metrics = metrics
        self._poller = poller
        self._images = images
        self._running: dict[asyncio.Task[None], _Claim] = {}
        # Claims whose poll ended without a commit, to hand back when the database allows.
        self._abandoned: list[Feed] = []
        self._progress = asyncio.Event()
        self._is_stopping = False

    async def claim_due(self, only: queue.Round | None = None) -> None:
        """Start polls until nothing is due, waiting for room where need be."""
        settings, under_way = self._settings, len(self._running)
        await self._release_abandoned()
        while not self._is_stopping:
            if self._poller.is_behind:  # More polls would only pile their bodies up in memory.
                await self._wait_for_progress(0.2)
                continue
            room = min(settings.concurrency - len(self._running), _CLAIMED_AT_ONCE)
            # While polls are ending fast, a moment's wait gives one claim in place of many.
            is_tight = room < min(settings.concurrency / 4, _CLAIMED_AT_ONCE / 2)
            if is_tight and (await self._wait_for_progress(0.2) or not room):
                continue
            expires = time.monotonic() + settings.lease
            feeds = await queue.claim(self._db, room, settings.lease, only)
            for feed in feeds:
                claim = _Claim(feed, expires)
                task = asyncio.create_task(self._poll(claim))
                self._running[task] = claim
                task.add_done_callback(self._finished)
            if len(feeds) < room:
                return
            before, under_way = under_way, len(self._running)
            await asyncio.sleep((under_way - before) / _MORE_A_SECOND)

    async def renew_leases(self) -> None:
        lease = self._settings.lease
        expires = time.monotonic() + lease
        if claims := [c for c in self._running.values() if expires - c.expires > lease / 4]:
            kept = await queue.renew(self._db, [claim.feed for claim in claims], lease)
            for claim in claims:
                claim.expires = expires if claim.feed.id in kept else 0

    async def _wait_for_progress(self, timeout: float) -> bool:
        self._progress.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._progress.wait()
        return self._progress.is_set()

    async def poll_round(
        self,
        ids: Sequence[int] | None,
        *,
        early: bool,
        announce: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Poll what is due, or with `early` all that may be polled. `announce` is told how many."""
        only = await queue.begin_round(self._db, ids, early=early)
        announce((await queue.remaining(self._db, only))[0])
        renewing = asyncio.create_task(self._keep_renewing())
        # Another worker may have claimed a feed that was asked for; its result is worth a wait.
        others_until = time.monotonic() + (self._settings.timeout if early else 0)
        try:
            while True:
                await self.claim_due(only)
                if not self._running:
                    waiting, taken = await queue.remaining(self._db, only)
                    if not waiting and not (taken and time.monotonic() < others_until):
                        break
                await self._wait_for_progress(0.2)
                if self._running:
                    await asyncio.sleep(0.05)  # Lets a few polls end before the next claim.
            await self._images.finish()
        finally:
            renewing.cancel()
            await self.drain(grace=0)

    async def drain(self, grace: float) -> None:
        """Claim no more, give the polls under way `grace` to end, and hand back the rest."""
        self._is_stopping = True
        deadline = time.monotonic() + grace
        while self._running and (left := deadline - time.monotonic()) > 0:
            await self._wait_for_progress(left)
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._images.stop()
        with suppress(DatabaseUnavailable):
            await self._release_abandoned()

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(self._settings.lease / 5)
            with suppress(DatabaseUnavailable):
                await self.renew_leases()

    async def _poll(self, claim: _Claim) -> None:
        feed = claim.feed
        started = self._db.now()
        try:
            result = await self._poll_or_fail(claim)
        except DatabaseUnavailable:
            self._abandoned.append(feed)
            return
        except asyncio.CancelledError:
            self._abandoned.append(feed)
            raise
        if result.outcome == DEFERRED:
            return
        if result.outcome == LOST:
            self._abandoned.append(feed)
        if result.outcome != HELD and not result.was_kept_out:
            self._metrics.count(f"polls:{result.outcome}")
            self._metrics.observe(
                "schedule_lag", (started - (feed.poll.due_at or started)).total_seconds()
            )
        self._images.consider(result.feed_id, result.images_until)
        self._report(result)

    async def _poll_or_fail(self, claim: _Claim) -> Result:
        try:
            return await self._poller.poll(claim.feed, lambda: time.monotonic() < claim.expires)
        except DatabaseUnavailable:
            raise
        except MemoryError:
            return await self._poller.give_up_for_memory(claim.feed)
        except Exception as error:
            # Backed off like any failure, so that a bug of ours cannot hammer a site.
            log.bug("poll_crashed", feed=claim.feed.id, url=shown(claim.feed.url))
            message = f"youfeed failed on this feed ({type(error).__name__}): see its log."
            crash = Failure(FetchError(Cause.INTERNAL, message))
            return await self._poller.poll(claim.feed, answer=crash)

    def _finished(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self._progress.set()

    async def _release_abandoned(self) -> None:
        if feeds := self._abandoned[:]:
            await queue.release(self._db, feeds)
            del self._abandoned[: len(feeds)]
