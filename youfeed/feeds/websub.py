"""WebSub (W3C): subscribing at hubs, answering their challenges, and taking in their pushes."""

import asyncio
import hmac
import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from youfeed import log
from youfeed.db.database import Database
from youfeed.display import DAY, MINUTE, printable
from youfeed.errors import BadUrl, Cause, FetchError, NotFound
from youfeed.feeds import hubs, listing, records
from youfeed.feeds.commits import Ingest
from youfeed.feeds.hubs import Subscription
from youfeed.feeds.images import ImageLookups
from youfeed.feeds.outcomes import after_push
from youfeed.feeds.readings import parse
from youfeed.feeds.schedule import Band
from youfeed.feeds.types import Feed, State
from youfeed.fetch.gate import Gate
from youfeed.fetch.types import Purpose, Request, Visit
from youfeed.settings import Settings
from youfeed.urls import Url

CALLBACK_PATH = "/websub"
_AT_ONCE = 20
_LEASE_ASKED = 10 * DAY
_FIRST_RETRY = 15 * MINUTE
_DIGESTS = ("sha1", "sha256", "sha384", "sha512")
_STOPPED = (State.UNFOLLOWED, State.BLOCKED, State.GONE)


class WebSub:
    def __init__(
        self, settings: Settings, db: Database, gate: Gate, ingest: Ingest, images: ImageLookups
    ) -> None:
        self._settings = settings
        self._band = Band.of(settings)
        self._db = db
        self._gate = gate
        self._ingest = ingest
        self._images = images

    async def review_due(self) -> None:
        """Subscribe, renew and unsubscribe wherever that is due."""
        while due := await hubs.claim(self._db, _AT_ONCE, self._settings.lease):
            await asyncio.gather(*(self._review(subscription) for subscription in due))

    async def answer_challenge(self, callback: str, query: Mapping[str, str]) -> str:
        """Section 5.3: confirm only what we have asked for."""
        db, mode = self._db, query.get("hub.mode")
        subscription = await self.subscription_at(callback)
        if not hubs.is_same_topic(subscription.topic_url or "", query.get("hub.topic", "")):
            raise NotFound("We asked for no such topic.")
        if mode == "denied":
            await hubs.stop_trusting(db, subscription.feed_id)
            denied = replace(subscription, asked=None, problem="The hub denied the subscription.")
            await hubs.save(db, denied, self._in(DAY))
            return ""
        if mode is None or mode != subscription.asked or "hub.challenge" not in query:
            raise NotFound("We asked for no such change.")
        if mode == "unsubscribe":
            await hubs.save(db, Subscription(subscription.feed_id), None)
        else:
            granted, is_silent = query.get("hub.lease_seconds", ""), subscription.is_silent
            lease = hubs.lease(granted, subscription.failures, self._band, is_silent=is_silent)
            confirmed = replace(subscription, asked=None, failures=lease.strikes, problem=None)
            await hubs.save(db, confirmed, self._in(lease.renewed_after))
            until = self._in(lease.seconds)
            await hubs.note_lease(db, subscription.feed_id, until, self._band.longest)
        log.info(f"websub_{mode}d", feed=subscription.feed_id, hub=subscription.hub_url)
        return query["hub.challenge"]

    async def receive(
        self, subscription: Subscription, body: bytes, signature: str, content_type: str | None
    ) -> None:
        """Store a push. One that we cannot trust or read is ignored."""
        if not _is_signed(subscription, body, signature):
            log.warning("push_ignored", feed=subscription.feed_id, reason="wrong signature")
            return
        document = None
        # Asked anew whenever the feed has changed under us, as its host may have opted out.
        while feed := await self._wanting_pushes(subscription.feed_id):
            if not _is_current(subscription, feed):
                log.warning("push_ignored", feed=feed.id, reason="former hub or topic")
                return
            try:
                url = Url.parse(feed.url)
                document = document or await parse(self._settings, body, url, content_type)
            except FetchError as error:
                log.warning("push_ignored", feed=feed.id, reason=str(error))
                return
            if not (changes := await self._ingest.compare_push(feed, document)):
                return
            outcome = after_push(feed, changes, self._db.now())
            if await self._ingest.commit(feed.without_lease(), outcome):
                if subscription.is_silent and changes.new:
                    await hubs.note_push(self._db, feed.id, self._band.longest)
                log.info("push", feed=feed.id, new=len(changes.new))
                self._images.consider(feed.id, outcome.news.images_until)
                return

    async def _review(self, subscription: Subscription) -> None:
        db = self._db
        feed = await self._wanting_pushes(subscription.feed_id)
        if feed and (hub_url := feed.description.hub_url):
            topic_url = feed.description.topic_url
            if not _is_current(subscription, feed):
                # A former hub finds its callback gone, and its lease runs out.
                await hubs.stop_trusting(db, feed.id)
                callback, secret = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
                subscription = Subscription(feed.id, callback, secret, hub_url, topic_url)
            await self._ask(subscription, "subscribe")
            return
        await hubs.stop_trusting(db, subscription.feed_id)
        if subscription.callback and subscription.asked != "unsubscribe":
            await self._ask(subscription, "unsubscribe")
        else:
            await hubs.save(db, Subscription(subscription.feed_id), None)

    async def _ask(self, before: Subscription, mode: str) -> None:
        # Saved first, as a hub may send its challenge before it answers. Without a challenge the
        # row comes due again, ever later.
        asking = replace(before, asked=mode, failures=before.failures + 1)
        retry_at = self._in(min(_FIRST_RETRY * 2 ** min(before.failures, 9), DAY))
        await hubs.save(self._db, asking, retry_at)
        form = {
            "hub.mode": mode,
            # From the protocol's draft, and both PuSHPress and Google's hub insist on it.
            "hub.verify": "sync",
            "hub.topic": before.topic_url or "",
            "hub.callback": f"{self._settings.public_url}{CALLBACK_PATH}/{before.callback}",
        }
        if mode == "subscribe":
            form |= {"hub.secret": before.secret or "", "hub.lease_seconds": str(_LEASE_ASKED)}
        try:
            request = Request(
                Url.parse(before.hub_url or ""), Purpose.WEBSUB, form=form, first_bytes=1024
            )
            feed = await records.by_id(self._db, before.feed_id)
            for_url = str(Url.parse(feed.url)) if feed else None
            visit = Visit(patience=6, can_come_back=True, for_url=for_url)
            response = await self._gate.fetch(request, visit)
        except (FetchError, BadUrl) as error:
            if isinstance(error, FetchError) and error.cause is Cause.BUSY:
                await hubs.save(self._db, before, error.retry_at)
            else:
                await self._failed(before, printable(str(error)))
            return
        problem = hubs.complaint(response, (before.secret or "", before.callback or ""))
        if not 200 <= response.status < 300:
            await self._failed(before, problem)
        elif mode == "unsubscribe" and response.status == 204:  # PuSHPress sends no challenge.
            await hubs.save(self._db, Subscription(before.feed_id), None)
        else:
            await hubs.note_problem(self._db, before.feed_id, problem)

    async def _failed(self, subscription: Subscription, problem: str) -> None:
        if await hubs.note_problem(self._db, subscription.feed_id, problem):
            log.warning("websub_failed", feed=subscription.feed_id, reason=problem)

    async def subscription_at(self, callback: str) -> Subscription:
        is_plausible = self._settings.public_url and re.fullmatch(r"[A-Za-z0-9_-]{43}", callback)
        if is_plausible and (subscription := await hubs.by_callback(self._db, callback)):
            return subscription
        raise NotFound("There is no such subscription.")

    async def _wanting_pushes(self, feed_id: int) -> Feed | None:
        feed = await records.by_id(self._db, feed_id)
        if feed and (await listing.summary(self._db, feed.id)).state not in _STOPPED:
            return feed
        return None

    def _in(self, seconds: float) -> datetime:
        return self._db.now() + timedelta(seconds=seconds)


def _is_current(subscription: Subscription, feed: Feed) -> bool:
    """The hub of a feed's old address has no say in what the new one publishes."""
    named = feed.description
    return (subscription.hub_url, subscription.topic_url) == (named.hub_url, named.topic_url)


def _is_signed(subscription: Subscription, body: bytes, signature: str) -> bool:
    method, _, given = signature.strip().lower().partition("=")
    if method not in _DIGESTS or not subscription.secret or not given.isascii():
        return False
    return hmac.compare_digest(
        hmac.new(subscription.secret.encode(), body, method).hexdigest(), given
    )
