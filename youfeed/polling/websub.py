"""WebSub (W3C): subscribing at hubs, answering their challenges, and taking in their pushes."""

import asyncio
import hmac
import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from youfeed import log
from youfeed.context import Context
from youfeed.display import printable
from youfeed.entries import compare as ingest
from youfeed.errors import BadUrl, Busy, FetchError, NotFound
from youfeed.feeds.store import records as feeds
from youfeed.fetch.types import Request, Visit
from youfeed.model import Feed, Purpose, State
from youfeed.polling import reading
from youfeed.polling.store import commits, websub
from youfeed.polling.store.websub import Subscription
from youfeed.units import DAY, MINUTE
from youfeed.urls import Url

CALLBACK_PATH = "/websub"
_AT_ONCE = 20
_LEASE_ASKED = 10 * DAY
_LONGEST_LEASE = 30 * DAY
_RENEWED_AFTER = 0.8
_FIRST_RETRY = 15 * MINUTE
_DIGESTS = ("sha1", "sha256", "sha384", "sha512")


async def review_due(context: Context) -> None:
    """Subscribe, renew and unsubscribe wherever that is due."""
    while due := await websub.claim(context.db, _AT_ONCE, context.settings.lease):
        await asyncio.gather(*(_review(context, subscription) for subscription in due))


async def answer_challenge(context: Context, callback: str, query: Mapping[str, str]) -> str:
    """Section 5.3: confirm only what we have asked for."""
    db, mode = context.db, query.get("hub.mode")
    subscription = await subscription_at(context, callback)
    if query.get("hub.topic") != subscription.topic_url:
        raise NotFound("We asked for no such topic.")
    if mode == "denied":
        await websub.stop_trusting(db, subscription.feed_id)
        denied = replace(subscription, asked=None, problem="The hub denied the subscription.")
        await websub.save(db, denied, _in(context, DAY))
        return ""
    if mode is None or mode != subscription.asked or "hub.challenge" not in query:
        raise NotFound("We asked for no such change.")
    if mode == "unsubscribe":
        await websub.save(db, Subscription(subscription.feed_id), None)
    else:
        granted = re.fullmatch(r"[0-9]{1,12}", query.get("hub.lease_seconds", ""))
        lease = min(int(granted[0]), _LONGEST_LEASE) if granted else DAY
        # A hub that grants only seconds is asked ever less often, as after failures.
        strikes = subscription.failures if lease < context.band.shortest else 0
        renewal = max(lease * _RENEWED_AFTER, min(2 ** min(strikes, 20) / 2, context.band.shortest))
        confirmed = replace(subscription, asked=None, failures=strikes, problem=None)
        await websub.save(db, confirmed, _in(context, renewal))
        await websub.start_trusting(
            db, subscription.feed_id, _in(context, lease), context.band.longest
        )
    log.info(f"websub_{mode}d", feed=subscription.feed_id, hub=subscription.hub_url)
    return query["hub.challenge"]


async def receive(
    context: Context,
    subscription: Subscription,
    body: bytes,
    signature: str,
    content_type: str | None,
) -> Feed | None:
    """Store a push, and return its feed. One that we cannot trust or read is ignored."""
    feed = await feeds.by_id(context.db, subscription.feed_id)
    if not _is_signed(subscription, body, signature):
        log.warning("push_ignored", feed=subscription.feed_id, reason="wrong signature")
        return None
    if not feed or not await _wants_pushes(context, feed):
        return None
    try:
        document = await reading.parse(context, body, Url.parse(feed.url), content_type)
    except FetchError as error:
        log.warning("push_ignored", feed=feed.id, reason=str(error))
        return None
    while True:
        # A push may hold only some entries, so it says nothing of those that it leaves out.
        changes, revision = await ingest.compare(context, feed, {None: document}, lambda _: False)
        if changes is None:
            return feed
        now = context.db.now()
        after = ingest.with_new_entries(feed, changes, now)
        if await commits.commit_push(
            context.db, commits.Commit(after, now, None, changes, revision)
        ):
            ingest.tally(context, changes, now, is_backlog=False)
            context.tallies.count("pushes")
            log.info("push", feed=feed.id, new=len(changes.new))
            return after
        if not (feed := await feeds.by_id(context.db, feed.id)):
            return None


async def _review(context: Context, subscription: Subscription) -> None:
    db = context.db
    feed = await feeds.by_id(db, subscription.feed_id)
    if feed and feed.hub_url and await _wants_pushes(context, feed):
        if (subscription.hub_url, subscription.topic_url) != (feed.hub_url, feed.topic_url):
            # A former hub finds its callback gone, and its lease runs out.
            await websub.stop_trusting(db, feed.id)
            callback, secret = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
            subscription = Subscription(feed.id, callback, secret, feed.hub_url, feed.topic_url)
        await _ask(context, subscription, "subscribe")
        return
    await websub.stop_trusting(db, subscription.feed_id)
    if subscription.callback and subscription.asked != "unsubscribe":
        await _ask(context, subscription, "unsubscribe")
    else:
        await websub.save(db, Subscription(subscription.feed_id), None)


async def _ask(context: Context, before: Subscription, mode: str) -> None:
    # Saved first, as a hub may send its challenge before it answers. Without a challenge the row
    # comes due again, later each time.
    asking = replace(before, asked=mode, failures=before.failures + 1)
    retry_at = _in(context, min(_FIRST_RETRY * 2 ** min(before.failures, 9), DAY))
    await websub.save(context.db, asking, retry_at)
    form = {
        "hub.mode": mode,
        "hub.topic": before.topic_url or "",
        "hub.callback": f"{context.settings.public_url}{CALLBACK_PATH}/{before.callback}",
    }
    if mode == "subscribe":
        form |= {"hub.secret": before.secret or "", "hub.lease_seconds": str(_LEASE_ASKED)}
    try:
        request = Request(
            Url.parse(before.hub_url or ""), Purpose.WEBSUB, form=form, first_bytes=1024
        )
        (await context.gate.fetch(request, Visit(patience=6, can_come_back=True))).checked()
    except Busy as busy:
        await websub.save(context.db, before, busy.retry_at)
    except (FetchError, BadUrl) as error:
        log.warning("websub_failed", feed=before.feed_id, reason=str(error))
        await websub.save(context.db, replace(asking, problem=printable(str(error))), retry_at)


async def subscription_at(context: Context, callback: str) -> Subscription:
    is_plausible = context.settings.public_url and re.fullmatch(r"[A-Za-z0-9_-]{43}", callback)
    if is_plausible and (subscription := await websub.by_callback(context.db, callback)):
        return subscription
    raise NotFound("There is no such subscription.")


async def _wants_pushes(context: Context, feed: Feed) -> bool:
    state = (await feeds.describe(context.db, feed.id))["state"]
    return state not in (State.UNFOLLOWED, State.BLOCKED, State.GONE)


def _is_signed(subscription: Subscription, body: bytes, signature: str) -> bool:
    method, _, given = signature.strip().lower().partition("=")
    if method not in _DIGESTS or not subscription.secret or not given.isascii():
        return False
    return hmac.compare_digest(
        hmac.new(subscription.secret.encode(), body, method).hexdigest(), given
    )


def _in(context: Context, seconds: float) -> datetime:
    return context.db.now() + timedelta(seconds=seconds)
