"""One request to one address: its headers, its turn, its row in the log, and our reaction."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from urllib.parse import unquote_to_bytes

from youfeed.errors import REFUSALS, FetchError
from youfeed.model import Purpose
from youfeed.policy import answers
from youfeed.settings import Settings
from youfeed.store import request_log
from youfeed.store.batcher import Batcher
from youfeed.store.database import outlasting_outage
from youfeed.store.tallies import Tallies
from youfeed.store.turns import Ask
from youfeed.web.bodies import BodyBudget
from youfeed.web.conduct import Conduct
from youfeed.web.keys import Signer
from youfeed.web.lanes import Lane
from youfeed.web.messages import Request, Response, Visit
from youfeed.web.turnstile import Turn, Turnstile
from youfeed.web.wire import Call, Wire

ACCEPT = (
    "application/rss+xml, application/atom+xml, application/feed+json, application/rdf+xml, "
    "application/xml;q=0.9, text/xml;q=0.9, */*;q=0.8"
)
_POLLS = (Purpose.FEED, Purpose.SITEMAP)
_ERROR_PAGE_BYTES = 32 * 1024


@dataclass(frozen=True)
class Tools:
    settings: Settings
    wire: Wire
    turnstile: Turnstile
    conduct: Conduct
    bodies: BodyBudget
    log: Batcher[request_log.Completion, None]
    tallies: Tallies
    signer: Signer | None


class Hop:
    """One attempt at one address."""

    def __init__(
        self,
        tools: Tools,
        request: Request,
        visit: Visit,
        host: Lane,
        address: Lane,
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
        conduct, feed = self._tools.conduct, self._visit.feed
        if answers.asks_for_a_pause(response.status, response.headers):
            raise await conduct.pause(self._host, response.status, response.headers)
        if response.status in answers.REDIRECTS and "location" in response.headers:
            return response
        problem = answers.problem(response.url, response.status, response.headers, response.body)
        is_poll = feed is not None and self._request.purpose in _POLLS
        if feed and is_poll and problem and problem.cause in REFUSALS:
            await outlasting_outage(conduct.refusal, self._host.name, feed)
        may_reset = self._turn and self._turn.host_has_record and not problem
        if may_reset and self._request.purpose is not Purpose.ROBOTS:
            await conduct.success(self._host.name, of_a_feed=is_poll)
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
        )
        reply, body, error = None, b"", "interrupted"
        holder = nullcontext(self._visit.share) if self._visit.share else tools.bodies.share()
        try:
            with holder as share:
                async with tools.wire.exchange(call) as reply:
                    if 200 <= reply.status < 300:
                        cap = request.max_body or tools.settings.max_body
                        body = await reply.read(request, cap, share)
                    elif reply.status >= 400 and not answers.asks_for_a_pause(
                        reply.status, reply.headers
                    ):
                        body = await reply.peek(_ERROR_PAGE_BYTES)
            error = ""
        except FetchError as failure:
            error, failure.status = failure.cause, reply.status if reply else None
            raise
        finally:
            took = time.monotonic() - self._sent_at
            if self._turn:
                status, length = (reply.status, reply.wire_bytes) if reply else (None, 0)
                done = request_log.Completion(
                    self._host.name, self._turn.at, status, length, took, error or None
                )
                tools.log(done).add_done_callback(_ignore_outcome)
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
        )
        self._turn = await self._tools.turnstile.take(ask, host, address, self._visit, is_open)
        self._sent_at = time.monotonic()
        self._visit.sent.append(request.purpose)
        self._tools.tallies.count(f"requests:{request.purpose}")
        self._tools.tallies.observe("turn_wait", self._sent_at - self._queued_at)
        # An idle TLS connection is dear, so it is kept only when another request is near.
        return request.purpose is not Purpose.FEED or host.members > 1

    def _headers(self) -> dict[str, str]:
        url, feed = self._request.url, self._visit.feed
        own_agent = feed.user_agent if feed and self._request.purpose in _POLLS else None
        headers = {
            "User-Agent": own_agent or self._tools.settings.user_agent,
            "Accept": ACCEPT,
            **self._request.headers,
        }
        if url.userinfo:
            credentials = url.userinfo if ":" in url.userinfo else f"{url.userinfo}:"
            headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(credentials)).decode()}"
        if signer := self._tools.signer:
            headers |= signer.request_headers(self._method, url)
        return headers


def _ignore_outcome(written: asyncio.Future[None]) -> None:
    """The row is there since the turn; in an outage it only goes without its status."""
    if not written.cancelled():
        written.exception()
