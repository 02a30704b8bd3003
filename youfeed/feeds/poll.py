"""One poll of one claimed feed: fetch, read, decide, commit."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from youfeed.db.database import Database, outlasting_outage
from youfeed.errors import (
    HOLDS,
    PAUSES,
    REFUSALS,
    ROBOTS,
    UNREACHABLE,
    Cause,
    FetchError,
    OurTrouble,
    Shortage,
)
from youfeed.feeds import holds, hubs, intake, moves, readings, records
from youfeed.feeds.candidates import MAX_REQUESTS, is_left_alone
from youfeed.feeds.commits import Ingest
from youfeed.feeds.discovery import Discovery
from youfeed.feeds.moves import Mover
from youfeed.feeds.outcomes import (
    HELD,
    LOST,
    Answered,
    Decider,
    Deferred,
    Failed,
    Failure,
    Outcome,
    Result,
    Updated,
    result_of,
)
from youfeed.feeds.probes import Found
from youfeed.feeds.readings import Reading, parse
from youfeed.feeds.search import NoFeedFound
from youfeed.feeds.shares import Shares
from youfeed.feeds.sitemaps import REQUESTS_A_POLL, Sitemaps, request
from youfeed.feeds.types import Feed
from youfeed.fetch.bodies import Share
from youfeed.fetch.gate import Gate
from youfeed.fetch.responses import conditions
from youfeed.fetch.types import PolledFeed, Purpose, Request, Response, Validators, Visit
from youfeed.parsing.links import feed_address
from youfeed.parsing.types import Kind
from youfeed.settings import Settings
from youfeed.urls import Url

# Seconds that a poll waits for its turn. One that was sent away before waits longer, so that
# newly due feeds cannot keep taking its place.
_PATIENCE = 2
_PATIENCE_AFTER_QUEUEING = 6
# Time for the polls that fail together to be counted, before we ask whose fault it is.
_WAIT_FOR_OTHER_FAILURES = 0.5
_COMMIT_ATTEMPTS = 10


class Reader:
    def __init__(
        self, settings: Settings, db: Database, discovery: Discovery, sitemaps: Sitemaps
    ) -> None:
        self._settings = settings
        self._db = db
        self._discovery = discovery
        self._sitemaps = sitemaps
        self._documents = asyncio.Semaphore(_DOCUMENTS_OPEN)
        self._bodies_waiting = 0

    @property
    def is_behind(self) -> bool:
        return self._bodies_waiting > _LONG_QUEUE

    async def read(
        self, feed: Feed, fetching: Awaitable[Response], visit: Visit, memory: AsyncExitStack
    ) -> Reading | Found:
        """A parsed document counts against the process's limit until `memory` is closed."""
        if not feed.poll.last_success_at:
            visit.before_hop = partial(self._spare_stopped_feed, visit)
        try:
            return await self._read(feed, fetching, visit, memory)
        except _LeadsTo as stopped:
            return Found.of_known(stopped.feed)

    async def _spare_stopped_feed(self, visit: Visit, url: Url) -> None:
        """Importing an address that redirects to a stopped feed must not have that asked for."""
        other = await records.by_url(self._db, url) if visit.redirects else None
        is_another = other and visit.feed and other.id != visit.feed.id
        if other and is_another and is_left_alone(other, self._db.now()):
            raise _LeadsTo(other)

    async def _read(
        self, feed: Feed, fetching: Awaitable[Response], visit: Visit, memory: AsyncExitStack
    ) -> Reading | Found:
        if feed.kind is Kind.SITEMAP:
            return await self._sitemaps.read(await fetching, visit, feed.poll)
        response: Response | None = None
        try:
            response = await fetching
            return await self._read_feed(feed, response, memory)
        except FetchError as error:
            if feed.source is None or error.cause in _ENDS_DISCOVERY:
                raise
            if visit.share:  # Or the search's downloads could wait for room that this one holds.
                visit.share.release()
            return await self._discover(feed, feed.source, visit, response or error)

    async def _read_feed(self, feed: Feed, response: Response, memory: AsyncExitStack) -> Reading:
        known_hash, has_worked = feed.poll.validators.body_hash, bool(feed.poll.last_success_at)
        if same := readings.unchanged(response, known_hash, has_worked=has_worked):
            return same
        async with AsyncExitStack() as parsing:
            self._bodies_waiting += 1
            try:
                await parsing.enter_async_context(self._documents)
            finally:
                self._bodies_waiting -= 1
            document = await parse(
                self._settings, response.body, response.url, response.content_type
            )
            memory.push_async_exit(parsing.pop_all())
        return readings.of_document(response, document)

    async def _discover(
        self, feed: Feed, source: str, visit: Visit, first_answer: Response | FetchError
    ) -> Reading | Found:
        """The first poll of an imported address that turns out to be a site's."""
        try:
            best = (await self._discovery.search(source, visit).run(None, first_answer))[0]
        except NoFeedFound as error:
            is_last_try = error.is_final or feed.poll.health.failures >= _SEARCHES
            if error.has_searched and is_last_try and error.cause is not Cause.BUSY:
                await records.end_discovery(self._db, feed.id)
            raise
        if best.response and best.document:
            return replace(readings.of_document(best.response, best.document), found_at=best.url)
        return best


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
            return request(url, headers)
        return Request(url, Purpose.FEED, headers)

    async def _is_our_fault(self, error: FetchError) -> bool:
        if error.cause not in UNREACHABLE:
            return False
        await asyncio.sleep(_WAIT_FOR_OTHER_FAILURES)
        return self._gate.reachability.is_our_fault(self._db.now())

    async def _if_still_ours(self, feed: Feed, outcome: Outcome) -> Feed | None:
        """The feed as it is now, if the poll may still write to it."""
        current = await outlasting_outage(records.by_id, self._db, feed.id)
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
        there = await records.by_url(self._db, url)
        if is_merge := there is not None and there.id != feed.id:
            await self._store_as_read(url, reading)
        moved = await self._mover.follow_redirect(feed.id, feed.url, url)
        if not is_merge:
            await self._store_as_read(url, reading)
        return moved

    async def _store_as_read(self, url: Url, reading: Reading) -> None:
        feed = await records.by_url(self._db, url)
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
            await hubs.note_silence(self._db, feed.id)
        if isinstance(answer, Reading):
            settled = isinstance(outcome, Answered) and moves.is_settled(outcome.move)
            if url := answer.found_at or (answer.response.url if settled else None):
                moved = await self._move(feed, url, replace(answer, found_at=None))
                return replace(result, feed_id=moved, url=url.full)
        elif isinstance(outcome, Deferred) and answer.error.cause in HOLDS:
            # The feed lacked a copy of the hold, or it would not have been claimed.
            await holds.show_holds(self._db, Url.parse(feed.url).host, self._decider.band.shortest)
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
        most_requests=REQUESTS_A_POLL if feed.kind is Kind.SITEMAP else most_requests,
        feed=PolledFeed(feed.id, feed.user_agent, bool(poll.last_success_at), poll.health.failures),
        reader=feed.reader,
        is_wanted=is_ours,
        share=share,
        recalls_since=poll.last_polled_at,
    )


# Documents that may be in memory as trees at once; a tree is several times its body.
_DOCUMENTS_OPEN = 32
# With more bodies than this waiting to be parsed, the worker claims no more feeds.
_LONG_QUEUE = 64
# An imported site is searched again after a passing failure, but not for ever.
_SEARCHES = 8
_ENDS_DISCOVERY = {*REFUSALS, *PAUSES, *HOLDS, Cause.BUSY, Cause.GONE}


class _LeadsTo(Exception):
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
