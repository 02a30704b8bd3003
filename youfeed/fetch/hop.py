"""One request to one address: its headers, its turn, its row in the log, and our reaction."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from youfeed import log
from youfeed.db.batcher import Batcher
from youfeed.db.counters import Metrics
from youfeed.db.database import Database, outlasting_outage
from youfeed.errors import REFUSALS, Cause, FetchError
from youfeed.fetch import hosts, request_log, responses
from youfeed.fetch.bodies import BodyBudget
from youfeed.fetch.downloader import Call, Downloader
from youfeed.fetch.rate_limiter import Ask, RateLimiter, Turn
from youfeed.fetch.signer import Signer
from youfeed.fetch.slots import Slot
from youfeed.fetch.types import PolledFeed, Purpose, Request, Response, Visit
from youfeed.settings import Settings

ACCEPT = (
    "application/rss+xml, application/atom+xml, application/feed+json, application/rdf+xml, "
    "application/xml;q=0.9, text/xml;q=0.9, */*;q=0.8"
)
_POLLS = (Purpose.FEED, Purpose.SITEMAP)
_LAST_OF_A_VISIT = (Purpose.FEED, Purpose.WEBSUB)
_ERROR_PAGE_BYTES = 32 * 1024
_NEAR_REQUEST = 2


class HostedFeeds(Protocol):
    """The feeds of a host, of which the gate knows nothing else."""

    async def show_holds(self, host: str) -> object: ...

    async def any_worked(self, host: str) -> bool: ...

    async def speaking_for(self, host: str, refused: Sequence[int]) -> list[int]: ...


class HostHealth:
    def __init__(self, db: Database, feeds: HostedFeeds) -> None:
        self._db = db
        self._feeds = feeds

    async def pause(self, slot: Slot, status: int, headers: Mapping[str, str]) -> FetchError:
        """Pause the slot's host. Returns the error for the request that was turned away."""
        now = self._db.now()
        decide = partial(
            hosts.after_throttling,
            status=status,
            retry_after=responses.retry_after(headers, now),
            now=now,
        )
        slot.is_pausing = True
        try:
            hold = await outlasting_outage(hosts.update_host, self._db, slot.name, decide)
        finally:
            slot.is_pausing = False
        assert hold is not None
        parent = hosts.pausable_parent(slot.name) if status == 429 else None
        if parent and await hosts.throttled_children(self._db, parent) >= hosts.SIBLINGS:
            await hosts.place_hold(self._db, hosts.parent_pause(parent, hold.until))
        else:
            parent = None
        await self._feeds.show_holds(parent or slot.name)
        cause = Cause.THROTTLED if status == 429 else Cause.UNAVAILABLE
        return FetchError(cause, hold.reason, retry_at=hold.until, status=status)

    async def refusal(self, host: str, feed: PolledFeed) -> None:
        # Three mistyped addresses must not silence a host whose real feeds work.
        if not feed.has_worked and await self._feeds.any_worked(host):
            return
        decide = partial(hosts.after_refusal, feed_id=feed.id, now=self._db.now())
        # Noted first, so that feeds which are refused together do not take each other for working.
        await hosts.update_host(self._db, host, partial(decide, counted=()))
        refused = await hosts.refused_feeds(self._db, host)
        if len(refused) >= hosts.REFUSED_FEEDS:
            counted = set(await self._feeds.speaking_for(host, refused))
            if await hosts.update_host(self._db, host, partial(decide, counted=counted)):
                await self._feeds.show_holds(host)

    async def success(self, host: str, *, of_a_feed: bool) -> None:
        decide = partial(hosts.after_success, now=self._db.now(), of_a_feed=of_a_feed)
        await hosts.update_host(self._db, host, decide)


@dataclass(frozen=True)
class Tools:
    settings: Settings
    downloader: Downloader
    rate_limiter: RateLimiter
    host_health: HostHealth
    bodies: BodyBudget
    log: Batcher[request_log.Completion, None]
    metrics: Metrics
    signer: Signer | None


class Hop:
    """One attempt at one address."""

    def __init__(
        self,
        tools: Tools,
        request: Request,
        visit: Visit,
        host: Slot,
        address: Slot,
        queued_at: float,
    ) -> None:
        self._tools = tools
        self._request = request
        self._visit = visit
        self._host = host
        self._address = address
        self._queued_at = queued_at
        self._method = "GET" if request.form is None else "POST"
        self._turn: Turn | None = None
        self._sent_at = 0.0

    async def run(self, connect_timeout: float) -> Response:
        response = await self._exchange(connect_timeout)
        host_health, feed = self._tools.host_health, self._visit.feed
        if responses.asks_for_a_pause(response.status, response.headers):
            raise await host_health.pause(self._host, response.status, response.headers)
        if response.status in responses.REDIRECTS and "location" in response.headers:
            return response
        problem = responses.problem(response.url, response.status, response.headers, response.body)
        is_poll = feed is not None and self._request.purpose in _POLLS
        if feed and is_poll and problem and problem.cause in REFUSALS:
            await outlasting_outage(host_health.refusal, self._host.name, feed)
        may_reset = self._turn and self._turn.host_has_record and not problem
        if may_reset and self._request.purpose is not Purpose.ROBOTS:
            await host_health.success(self._host.name, of_a_feed=is_poll)
        return replace(response, problem=problem) if problem else response

    async def _exchange(self, connect_timeout: float) -> Response:
        tools, request = self._tools, self._request
        call = Call(
            url=request.url,
            address=self._address.name[1:],
            headers=self._headers(),
            form=request.form,
            timeout=tools.settings.timeout,
            connect_timeout=connect_timeout,
            clearance=self._clearance,
            wants_certificate=request.purpose is Purpose.CHECK,
        )
        reply, body, error = None, b"", "interrupted"
        holder = nullcontext(self._visit.share) if self._visit.share else tools.bodies.share()
        try:
            with holder as share:
                async with tools.downloader.exchange(call) as reply:
                    if 200 <= reply.status < 300:
                        cap = request.max_body or tools.settings.max_body
                        body = await reply.read(request, cap, share)
                    elif reply.status >= 400 and not responses.asks_for_a_pause(
                        reply.status, reply.headers
                    ):
                        body = await reply.peek(_ERROR_PAGE_BYTES)
            error = ""
        except FetchError as failure:
            error, failure.status = failure.code, reply.status if reply else None
            raise
        finally:
            took = time.monotonic() - self._sent_at
            if self._turn:
                status, length = (reply.status, reply.wire_bytes) if reply else (None, 0)
                done = request_log.Completion(
                    self._host.name, self._turn.at, status, length, took, error or None
                )
                tools.log(done).add_done_callback(_ignore_outcome)
                log.debug("request", host=done.host, status=status, bytes=length, error=done.error)
        return Response(
            request.url,
            reply.status,
            reply.headers,
            body,
            took,
            reply.wire_bytes,
            call.certificate_expires,
        )

    async def _clearance(self, is_open: Callable[[], bool]) -> bool:
        request, host, address = self._request, self._host, self._address
        ask = Ask(
            host.name,
            address.name[1:],
            host.spacing,
            address.spacing,
            self._method,
            str(request.url),
            request.purpose,
            self._visit.on_whose_behalf(str(request.url), request.purpose),
        )
        self._turn = await self._tools.rate_limiter.take(ask, host, address, self._visit, is_open)
        self._sent_at = time.monotonic()
        self._visit.sent.append(request.purpose)
        self._tools.metrics.count(f"requests:{request.purpose}")
        self._tools.metrics.observe("turn_wait", self._sent_at - self._queued_at)
        # An idle TLS connection is dear, so it is kept only when another request is near.
        is_followed = request.purpose not in _LAST_OF_A_VISIT or host.members > 1
        return is_followed and host.spacing < _NEAR_REQUEST

    def _headers(self) -> dict[str, str]:
        url, feed = self._request.url, self._visit.feed
        own_agent = feed.user_agent if feed and self._request.purpose in _POLLS else None
        headers = {
            "User-Agent": own_agent or self._tools.settings.user_agent,
            "Accept": ACCEPT,
            **self._request.headers,
        }
        if url.userinfo:
            headers["Authorization"] = url.basic_credentials
        if signer := self._tools.signer:
            headers |= signer.request_headers(self._method, url)
        return headers


def _ignore_outcome(written: asyncio.Future[None]) -> None:
    """The row is there since the turn; in an outage it only goes without its status."""
    if not written.cancelled():
        written.exception()
