"""One poll of one claimed feed: fetch, read, decide, commit."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace

from youfeed import feeds
from youfeed.db.database import Database, outlasting_outage
from youfeed.errors import HOLDS, ROBOTS, UNREACHABLE, FetchError, OurTrouble, Shortage
from youfeed.feeds import Feed, Mover
from youfeed.feeds.probes import Found
from youfeed.feeds.rules import moves
from youfeed.feeds.rules.candidates import MAX_REQUESTS
from youfeed.fetch.bodies import Share
from youfeed.fetch.gate import Gate
from youfeed.fetch.rules.validators import conditions
from youfeed.fetch.types import Purpose, Request, Validators
from youfeed.fetch.visit import PolledFeed, Visit
from youfeed.formats.links import feed_address
from youfeed.formats.types import Kind
from youfeed.polling import sitemaps
from youfeed.polling.ingest import Ingest
from youfeed.polling.reader import Reader
from youfeed.polling.rules import hubs, intake
from youfeed.polling.rules.decide import Decider
from youfeed.polling.rules.results import result_of
from youfeed.polling.shares import Shares
from youfeed.polling.store import websub
from youfeed.polling.types import (
    HELD,
    LOST,
    Answered,
    Deferred,
    Failed,
    Failure,
    Outcome,
    Reading,
    Result,
    Updated,
)
from youfeed.urls import Url

# Seconds that a poll waits for its turn. One that was sent away before waits longer, so that
# newly due feeds cannot keep taking its place.
_PATIENCE = 2
_PATIENCE_AFTER_QUEUEING = 6
# Time for the polls that fail together to be counted, before we ask whose fault it is.
_WAIT_FOR_OTHER_FAILURES = 0.5
_COMMIT_ATTEMPTS = 10


class Poller:
    def __init__(
        self,
        db: Database,
        gate: Gate,
        reader: Reader,
        decider: Decider,
        ingest: Ingest,
        mover: Mover,
        shares: Shares,
    ) -> None:
        self.shares = shares
        self._db = db
        self._gate = gate
        self._reader = reader
        self._decider = decider
        self._ingest = ingest
        self._mover = mover

    @property
    def is_behind(self) -> bool:
        return self._reader.is_behind

    async def poll(
        self,
        feed: Feed,
        is_ours: Callable[[], bool] = lambda: True,
        answer: Reading | Failure | Found | None = None,
    ) -> Result:
        """`feed` has been claimed. A caller that has its `answer` already spares the request."""
        async with AsyncExitStack() as memory:
            share = memory.enter_context(self._gate.bodies.share(feed.reader))
            visit = _visit(feed, is_ours, share)
            if feed.poll.left_out_at and intake.room(feed, self._db.now()) != 0:
                # There is room again for what was left out, which a 304 would not bring.
                feed = replace(feed, poll=replace(feed.poll, validators=Validators(), parts=None))

            # Fetch and read.
            if answer is None:
                if moves.may_settle_next(feed.poll.move):
                    # Only a whole document shows which entries the new address serves.
                    feed = replace(feed, poll=replace(feed.poll, validators=Validators()))
                try:
                    async with self.shares.charging(visit, feed):
                        fetching = self._gate.fetch(self._request(feed), visit)
                        answer = await self._reader.read(feed, fetching, visit, memory)
                except FetchError as error:
                    is_our_fault = await self._is_our_fault(error)
                    # Its traceback leads back to this frame, and would keep the body in a cycle.
                    error.__traceback__ = None
                    answer = Failure(error, visit.has_asked_for_content, is_our_fault)
            if isinstance(answer, Found):  # An imported site, whose feed we have already.
                merged = await self._mover.follow_redirect(feed.id, feed.url, answer.url)
                return Result(merged, answer.url.full, "merged")

            # Decide and commit. If somebody has changed the feed meanwhile, decide again.
            outcome: Outcome
            for _ in range(_COMMIT_ATTEMPTS):
                if isinstance(answer, Failure):
                    now = self._db.now()
                    outcome = self._decider.after_failure(feed, answer, visit.crawl_delay, now)
                else:
                    changes, now = await self._ingest.compare(feed, answer), self._db.now()
                    outcome = self._decider.after_reading(
                        feed, answer, changes, visit.crawl_delay, now
                    )
                if await self._ingest.commit(feed, outcome):
                    return await self._follow_up(feed, answer, outcome)
                if not (current := await self._if_still_ours(feed, outcome)):
                    break
                feed = current
            return Result(feed.id, feed.url, LOST)

    async def give_up_for_memory(self, feed: Feed) -> Result:
        """For a poll that ran out of memory at any step, perhaps after its request."""
        trouble = OurTrouble(Shortage.MEMORY, f"while polling feed {feed.id}")
        self._gate.troubles.say(trouble)
        return await self.poll(feed, answer=Failure(trouble, has_asked=True))

    def _request(self, feed: Feed) -> Request:
        url, headers = Url.parse(feed.url), conditions(feed.poll.validators, self._db.now())
        if feed.kind is Kind.SITEMAP:
            return sitemaps.request(url, headers)
        return Request(url, Purpose.FEED, headers)

    async def _is_our_fault(self, error: FetchError) -> bool:
        if error.cause not in UNREACHABLE:
            return False
        await asyncio.sleep(_WAIT_FOR_OTHER_FAILURES)
        return self._gate.reachability.is_our_fault(self._db.now())

    async def _if_still_ours(self, feed: Feed, outcome: Outcome) -> Feed | None:
        """The feed as it is now, if the poll may still write to it."""
        current = await outlasting_outage(feeds.by_id, self._db, feed.id)
        if not current or (current.id, current.url) != (feed.id, feed.url):
            return None
        # An outage can hide that a commit went through, and a refusal must not count twice.
        if isinstance(outcome, Failed) and current.poll.last_polled_at == outcome.at:
            return None
        if feed.poll.lease and current.poll.lease == feed.poll.lease:
            return current
        # A site's refusal is written even without the lease, or we would ask again too soon.
        if isinstance(outcome, Failed) and outcome.is_refusal:
            return current.without_lease()
        return None

    async def _move(self, feed: Feed, url: Url, reading: Reading) -> int:
        """What was read at `url` also counts for the feed there, so that it need not ask again."""
        there = await feeds.by_url(self._db, url)
        if is_merge := there is not None and there.id != feed.id:
            await self._store_as_read(url, reading)
        moved = await self._mover.follow_redirect(feed.id, feed.url, url)
        if not is_merge:
            await self._store_as_read(url, reading)
        return moved

    async def _store_as_read(self, url: Url, reading: Reading) -> None:
        feed = await feeds.by_url(self._db, url)
        is_there = feed and feed.url == feed_address(url).full and feed.kind is Kind.FEED
        if feed and is_there and None in reading.documents and reading.parts is None:
            changes, now = await self._ingest.compare(feed, reading), self._db.now()
            outcome = self._decider.after_reading(
                feed, reading, changes, feed.poll.crawl_delay, now
            )
            await self._ingest.commit(feed.without_lease(), outcome, is_poll=False)

    async def _follow_up(self, feed: Feed, answer: Reading | Failure, outcome: Outcome) -> Result:
        result = result_of(feed, outcome)
        if isinstance(outcome, Updated) and hubs.has_missed(feed, outcome.news.changes, outcome.at):
            await websub.note_silence(self._db, feed.id)
        if isinstance(answer, Reading):
            settled = isinstance(outcome, Answered) and moves.is_settled(outcome.move)
            if url := answer.found_at or (answer.response.url if settled else None):
                moved = await self._move(feed, url, replace(answer, found_at=None))
                return replace(result, feed_id=moved, url=url.full)
        elif isinstance(outcome, Deferred) and answer.error.cause in HOLDS:
            # The feed lacked a copy of the hold, or it would not have been claimed.
            await feeds.show_holds(self._db, Url.parse(feed.url).host, self._decider.band.shortest)
            return replace(result, outcome=HELD, reason=str(answer.error))
        elif isinstance(error := answer.error, OurTrouble) and (
            error.is_lasting or answer.has_asked
        ):
            return replace(result, outcome=error.code, reason=str(error))
        elif answer.error.cause in ROBOTS and not answer.has_asked:
            return replace(result, was_kept_out=True)
        return result


def _visit(feed: Feed, is_ours: Callable[[], bool], share: Share) -> Visit:
    poll, most_requests = feed.poll, MAX_REQUESTS if feed.source else None
    return Visit(
        patience=_PATIENCE_AFTER_QUEUEING if poll.queued_until else _PATIENCE,
        can_come_back=True,
        most_requests=sitemaps.REQUESTS_A_POLL if feed.kind is Kind.SITEMAP else most_requests,
        feed=PolledFeed(feed.id, feed.user_agent, bool(poll.last_success_at), poll.health.failures),
        reader=feed.reader,
        is_wanted=is_ours,
        share=share,
        recalls_since=poll.last_polled_at,
    )
