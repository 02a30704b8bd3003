"""Claims due feeds and polls them concurrently, keeping their leases alive meanwhile."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from youfeed import log
from youfeed.context import Context
from youfeed.errors import Cause, DatabaseUnavailable, FetchError
from youfeed.model import Feed
from youfeed.polling.images import ImageLookups
from youfeed.polling.poll import poll
from youfeed.polling.rules import outcomes as settle
from youfeed.polling.rules.outcomes import Result
from youfeed.polling.store import queue
from youfeed.urls import shown

# Few at a time, so that a backlog is taken on no faster than the event loop gets through it.
_CLAIMED_AT_ONCE = 50


@dataclass
class _Claim:
    feed: Feed
    # By the monotonic clock, and no later than in the database.
    expires: float


class Poller:
    def __init__(
        self,
        context: Context,
        report: Callable[[Result], None],
        only: queue.Round | None = None,
    ) -> None:
        self.images = ImageLookups(context)
        self._context = context
        self._report = report
        self._only = only
        self._running: dict[asyncio.Task[None], _Claim] = {}
        # Claims whose poll ended without a commit, to hand back when the database allows.
        self._abandoned: list[Feed] = []
        self._progress = asyncio.Event()
        self._is_stopping = False

    @property
    def is_idle(self) -> bool:
        return not self._running

    async def claim_due(self) -> None:
        """Start polls until nothing is due, waiting for room where need be."""
        settings = self._context.settings
        await self._release_abandoned()
        while not self._is_stopping:
            room = min(settings.concurrency - len(self._running), _CLAIMED_AT_ONCE)
            # While polls are ending fast, a moment's wait gives one claim in place of many.
            is_tight = room < min(settings.concurrency / 4, _CLAIMED_AT_ONCE / 2)
            if is_tight and (await self.wait_for_progress(0.2) or not room):
                continue
            expires = time.monotonic() + settings.lease
            feeds = await queue.claim(self._context.db, room, settings.lease, self._only)
            for feed in feeds:
                claim = _Claim(feed, expires)
                task = asyncio.create_task(self._poll(claim))
                self._running[task] = claim
                task.add_done_callback(self._finished)
            if len(feeds) < room:
                return

    async def renew_leases(self) -> None:
        lease = self._context.settings.lease
        expires = time.monotonic() + lease
        if claims := [c for c in self._running.values() if expires - c.expires > lease / 4]:
            kept = await queue.renew(self._context.db, [claim.feed for claim in claims], lease)
            for claim in claims:
                claim.expires = expires if claim.feed.id in kept else 0

    async def wait_for_progress(self, timeout: float) -> bool:
        self._progress.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._progress.wait()
        return self._progress.is_set()

    async def drain(self, grace: float) -> None:
        """Claim no more, give the polls under way `grace` to end, and hand back the rest."""
        self._is_stopping = True
        deadline = time.monotonic() + grace
        while self._running and (left := deadline - time.monotonic()) > 0:
            await self.wait_for_progress(left)
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self.images.stop()
        with suppress(DatabaseUnavailable):
            await self._release_abandoned()

    async def _poll(self, claim: _Claim) -> None:
        context, feed = self._context, claim.feed
        started = context.db.now()
        try:
            result = await self._poll_or_fail(claim)
        except DatabaseUnavailable:
            self._abandoned.append(feed)
            return
        except asyncio.CancelledError:
            self._abandoned.append(feed)
            raise
        if result.outcome == settle.DEFERRED:
            return
        if result.outcome == settle.LOST:
            self._abandoned.append(feed)
        if result.outcome != settle.HELD:
            context.tallies.count(f"polls:{result.outcome}")
            context.tallies.observe(
                "schedule_lag", (started - (feed.due_at or started)).total_seconds()
            )
        self.images.consider(result.feed)
        self._report(result)

    async def _poll_or_fail(self, claim: _Claim) -> Result:
        try:
            return await poll(self._context, claim.feed, lambda: time.monotonic() < claim.expires)
        except DatabaseUnavailable:
            raise
        except Exception as error:
            # Backed off like any failure, so that a bug of ours cannot hammer a site.
            log.bug("poll_crashed", feed=claim.feed.id, url=shown(claim.feed.url))
            message = f"youfeed failed on this feed ({type(error).__name__}): see its log."
            return await settle.fail(self._context, claim.feed, FetchError(Cause.INTERNAL, message))

    def _finished(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self._progress.set()

    async def _release_abandoned(self) -> None:
        if feeds := self._abandoned[:]:
            await queue.release(self._context.db, feeds)
            del self._abandoned[: len(feeds)]
