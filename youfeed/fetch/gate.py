"""Every hop of every request passes here: holds, robots.txt, the address guard, and the turn."""

import ssl
import time
from dataclasses import replace
from functools import partial
from random import Random

from youfeed.db.batcher import Batcher
from youfeed.db.counters import Metrics
from youfeed.db.database import Database
from youfeed.errors import UNREACHABLE, BadUrl, Cause, FetchError, OurTrouble
from youfeed.fetch import rate_limiter, request_log
from youfeed.fetch.bodies import BodyBudget
from youfeed.fetch.downloader import Downloader, Proxy, Unconnected
from youfeed.fetch.failures import FailureMemory
from youfeed.fetch.hop import Hop, HostedFeeds, HostHealth, Tools
from youfeed.fetch.rate_limiter import (
    OPEN_PER_ADDRESS,
    OPEN_PER_HOST,
    RateLimiter,
    TurnIsFar,
    held,
    spacing,
)
from youfeed.fetch.resolver import Resolver
from youfeed.fetch.responses import MAX_REDIRECTS, REDIRECTS
from youfeed.fetch.robots import RobotsCache, rules_of
from youfeed.fetch.signer import load_signer
from youfeed.fetch.slots import Slot, Slots
from youfeed.fetch.troubles import CHRONIC, Reachability, Troubles
from youfeed.fetch.types import Purpose, Request, Response, Visit
from youfeed.settings import Settings
from youfeed.urls import Url

_MOST_SHARES = 4


class Gate:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        metrics: Metrics,
        random: Random,
        feeds: HostedFeeds,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._settings = settings
        self._db = db
        self._slots = Slots(db.now)
        self._resolver = Resolver(settings)
        self._standing = Batcher(partial(rate_limiter.standings, db, settings.robots_token))
        self.failures = FailureMemory(db)
        self.signer = load_signer(settings)
        self.bodies = BodyBudget()
        self.reachability = Reachability(memory=2 * settings.max_interval + settings.timeout)
        self.robots = RobotsCache(settings, db, self, self._slots)
        self.troubles = Troubles(db, metrics, longest_wait=settings.min_interval)
        proxy = None
        if settings.proxy:
            proxy = Proxy(Url.parse(settings.proxy), self._resolver.unguarded)
        self._tools = Tools(
            settings=settings,
            downloader=Downloader(tls, proxy, self.troubles.say),
            rate_limiter=RateLimiter(db, self._slots, random),
            host_health=HostHealth(db, feeds),
            bodies=self.bodies,
            log=Batcher(partial(request_log.complete, db), most=1000, linger=0.1),
            metrics=metrics,
            signer=self.signer,
        )

    async def fetch(self, request: Request, visit: Visit) -> Response:
        """The final response, whatever its status. A request for a pause is raised."""
        return await self.failures.watch(request, visit, partial(self._follow, request, visit))

    async def _follow(self, request: Request, visit: Visit) -> Response:
        first = request.url
        redirects: list[tuple[Url, int]] = []
        if request.purpose is not Purpose.ROBOTS:
            visit.redirects, visit.hops = redirects, []
        while True:
            try:
                response = await self._hop(request, visit)
            except FetchError as error:
                error.origin = error.origin or request.url.origin
                raise
            is_redirect = response.status in REDIRECTS and "location" in response.headers
            # A POST goes on to a hub's new address, but 303 points to a page about it.
            if not is_redirect or (request.form and response.status == 303):
                return replace(response, redirects=tuple(redirects)) if redirects else response
            redirects.append((request.url, response.status))
            url = _next_hop(response)
            if len(redirects) > MAX_REDIRECTS or any(url == seen for seen, _ in redirects):
                raise FetchError(
                    Cause.REDIRECTS,
                    f"{first} redirects in a loop or more than {MAX_REDIRECTS} times.",
                    status=response.status,
                )
            if request.form and (request.url.scheme, url.scheme) == ("https", "http"):
                message = f"{first} redirects to plain http, which would show our secret."
                raise FetchError(Cause.REDIRECTS, message, status=response.status)
            request = replace(request, url=url, ignore_robots=False)

    async def standing(self, url: Url) -> rate_limiter.Standing:
        return await self._standing((url.host, url.origin))

    def stop_sending(self) -> None:
        self._slots.close()

    async def close(self) -> None:
        await self._tools.log.drain()
        await self._tools.downloader.close()
        self._resolver.close()

    async def _hop(self, request: Request, visit: Visit) -> Response:
        url = request.url
        is_for_robots = request.purpose is Purpose.ROBOTS
        if not is_for_robots:
            visit.hops.append(url)
            if visit.before_hop:
                await visit.before_hop(url)
        standing = await self.standing(url)
        if standing.hold:
            raise held(standing.hold, url.host)
        await self.failures.check(request, visit)
        if visit.admit and not is_for_robots:
            await visit.admit(url)
        with self._slots.join(url.host, OPEN_PER_HOST, visit) as host:
            host.last_turn = max(host.last_turn, time.monotonic() - standing.idle)
            copy = standing.robots
            host.spacing = spacing(self._settings.host_rate, rules_of(copy).spacing)
            if not is_for_robots:
                if not self.robots.is_current(copy):
                    # A host's many feeds must not fill the worker while they wait for one file.
                    self._slots.admit(host, visit)
                    copy = await self.robots.read(url, visit)
                    host.spacing = spacing(self._settings.host_rate, rules_of(copy).spacing)
                    visit.robots_will_expire = 2 * host.spacing > self._settings.robots_ttl
                visit.crawl_delay = rules_of(copy).spacing or visit.crawl_delay
                if not request.ignore_robots:
                    self.robots.check(url, copy)
            try:
                response = await self._send(request, visit, host)
            except OurTrouble as trouble:
                raise self.troubles.meet(
                    trouble, url.host, is_awaited=not visit.can_come_back
                ) from None
            except FetchError as error:
                self.troubles.forget(url.host)
                if error.cause in UNREACHABLE:
                    self._note_reach(url, visit, reached=False)
                raise
            self.troubles.forget(url.host)
            self._note_reach(url, visit, reached=True)
            return response

    async def _send(self, request: Request, visit: Visit, host: Slot) -> Response:
        if visit.most_requests is not None and len(visit.sent) >= visit.most_requests:
            raise FetchError(
                Cause.BUDGET, f"The limit of {visit.most_requests} requests is reached."
            )
        addresses = await self._resolver.addresses(request.url.host)
        queued_at = time.monotonic()
        while True:
            try:
                async with self._slots.approach(host, visit):
                    return await self._send_to_any(addresses, request, visit, host, queued_at)
            except TurnIsFar:
                continue

    async def _send_to_any(
        self, addresses: list[str], request: Request, visit: Visit, host: Slot, queued_at: float
    ) -> Response:
        failures, time_left = [], self._settings.timeout
        for tried, address in enumerate(addresses):
            # The attempts share one timeout, but a long list must not hurry a slow server.
            patience = time_left / min(len(addresses) - tried, _MOST_SHARES)
            with self._slots.join(f"@{address}", OPEN_PER_ADDRESS, visit) as slot:
                slot.spacing = spacing(self._settings.ip_rate)
                hop = Hop(self._tools, request, visit, host, slot, queued_at)
                try:
                    async with self._slots.approach(slot, visit):
                        began = time.monotonic()
                        return await hop.run(patience)
                except Unconnected as failure:
                    time_left -= min(time.monotonic() - began, patience)
                    failures.append(failure)
        raise failures[0]

    def _note_reach(self, url: Url, visit: Visit, *, reached: bool) -> None:
        feed = visit.feed
        if feed and (reached or (feed.has_worked and feed.failures < CHRONIC)):
            # All of one reader's own hosts count as one, as a reader can make any number fail.
            witness = f"@{visit.reader}" if visit.reader else url.host
            self.reachability.note(witness, self._db.now(), reached=reached)


def _next_hop(response: Response) -> Url:
    location = response.headers["location"].encode("latin-1").decode("utf-8", "surrogateescape")
    try:
        return response.url.join(location)
    except BadUrl as error:
        message = f"{response.url} redirects to an address that we do not fetch: {error}"
        raise FetchError(Cause.REDIRECTS, message, status=response.status) from None
