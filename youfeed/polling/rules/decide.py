"""From a feed as it was, what it answered and the time, to the outcome that is written."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from random import Random

from youfeed.display import as_dict
from youfeed.entries.rules.identity import Changes
from youfeed.errors import HOLDS, Cause, OurTrouble
from youfeed.feeds.rules import moves
from youfeed.feeds.types import Description, Feed, Pace, State
from youfeed.fetch.rules import responses, validators
from youfeed.fetch.rules.failures import Remembered
from youfeed.formats.pages import read_link_header
from youfeed.formats.types import Hints, Kind
from youfeed.polling.rules import hubs, intake, schedule
from youfeed.polling.rules.health import Trouble, after_trouble
from youfeed.polling.rules.readings import validators_after
from youfeed.polling.types import (
    Deferred,
    Failed,
    Failure,
    News,
    NotModified,
    OverShare,
    Pushed,
    Reading,
    Updated,
)
from youfeed.units import FOREVER
from youfeed.urls import Url, without_tokens

IMAGE_AGE = timedelta(hours=48)


@dataclass(frozen=True)
class Decider:
    band: schedule.Band
    random: Random
    retention: float

    def after_reading(
        self,
        feed: Feed,
        reading: Reading,
        changes: Changes | None,
        crawl_delay: float | None,
        now: datetime,
    ) -> NotModified | Updated:
        response, description = reading.response, _described(feed, reading)
        pace = _pace(feed, changes, description.hints, now)
        wishes = schedule.Wishes(
            hints=description.hints,
            cache_lifetime=responses.cache_lifetime(response.headers, now),
            is_pushed=hubs.is_trusted(feed, now) and not hubs.has_missed(feed, changes, now),
            own_interval=feed.own_interval,
        )
        moved_to = response.moved_to.full if response.moved_to else None
        left_out_at = _left_out_at(feed, reading, changes, now)
        answered = NotModified(
            at=now,
            status=response.status,
            plan=schedule.plan(pace, wishes, self.band, now, self.random),
            pace=pace,
            validators=validators_after(feed.poll.validators, reading, now),
            move=moves.after_poll(feed.poll.move, None if moved_to == feed.url else moved_to),
            crawl_delay=crawl_delay,
            reason=intake.OVER_LIMIT if left_out_at else _why_empty(feed, changes),
            left_out_at=left_out_at,
            unwatched=self._unwatched(feed, now),
        )
        if not reading.documents and reading.parts is None:
            return answered
        # Until the move is made, so that a crash in between leads to discovery again.
        source = feed.source if reading.found_at else None
        news = _news(feed, changes, description, source, now)
        return Updated(**as_dict(answered), news=news, parts=reading.parts)

    def after_failure(
        self, feed: Feed, failure: Failure, crawl_delay: float | None, now: datetime
    ) -> Failed | Deferred:
        error, poll = failure.error, feed.poll
        crawl_delay = crawl_delay or poll.crawl_delay
        # A hold on another host, met after a redirect or in discovery, is the feed's own trouble.
        is_held = error.cause in HOLDS and error.host == Url.parse(feed.url).host
        if error.cause is Cause.BUSY or (is_held and not failure.has_asked):
            # If it was stopped between two hops, the first must not be repeated early.
            again_at = now + timedelta(seconds=self.band.shortest)
            # With a new due time it leaves the round, so that `youfeed poll` comes to an end.
            is_given_up = isinstance(error, OurTrouble) and error.is_lasting
            due_at = error.retry_at if is_given_up or isinstance(error, Remembered) else poll.due_at
            due_at = again_at if failure.has_asked else due_at
            if isinstance(error, OverShare):
                return _waiting(feed, error, due_at or now, crawl_delay)
            queued_until = None if error.retry_at == FOREVER else error.retry_at
            return Deferred(queued_until, due_at, crawl_delay, _reason(feed, None))
        usual = feed.own_interval or self.band.clamp(poll.interval_seconds or 0)
        reason = without_tokens(error.message)
        trouble = Trouble(error.cause, reason, error.retry_at, failure.is_ours, error.origin)
        health, due_at = after_trouble(poll.health, trouble, usual, now, self.random)
        kept = validators.after_failure(poll.validators, now) if error.status else poll.validators
        return Failed(now, error.status, health, due_at, kept.read_whole_at, crawl_delay)

    def _unwatched(self, feed: Feed, now: datetime) -> float:
        """Only a long gap between successes, as making up for it rewrites the feed's entries."""
        gap = (now - (feed.poll.last_success_at or now)).total_seconds()
        usual = max(feed.own_interval or 0, feed.poll.interval_seconds or 0, self.retention / 200)
        return gap - usual if gap > 2 * usual else 0


def _waiting(feed: Feed, error: OverShare, due_at: datetime, crawl_delay: float | None) -> Deferred:
    """With a new due time it is not overdue, and leaves the round of `youfeed poll`."""
    if feed.reader is None:  # It has gained a follower meanwhile.
        return Deferred(None, due_at, crawl_delay, _reason(feed, None))
    since = feed.poll.waiting_since if feed.poll.awaited_share == error.share else None
    turn = max(error.retry_at or due_at, due_at)
    reason = _reason(feed, str(error))
    return Deferred(None, turn, crawl_delay, reason, error.share, since or due_at)


def _reason(feed: Feed, limit: str | None) -> str | None:
    """A feed's trouble says more than a limit does."""
    poll = feed.poll
    if poll.health.state is State.ACTIVE and (limit or poll.awaited_share is not None):
        return limit
    return poll.health.reason


def _left_out_at(
    feed: Feed, reading: Reading, changes: Changes | None, now: datetime
) -> datetime | None:
    if changes and changes.has_left_out:
        return now
    return None if reading.documents else feed.poll.left_out_at


def after_push(feed: Feed, changes: Changes, now: datetime) -> Pushed:
    news = _news(feed, changes, feed.description, feed.source, now)
    pace = _pace(feed, changes, feed.description.hints, now)
    if changes.has_left_out:
        return Pushed(now, news, pace, _reason(feed, intake.OVER_LIMIT), now)
    return Pushed(now, news, pace, feed.poll.health.reason, feed.poll.left_out_at)


def _why_empty(feed: Feed, changes: Changes | None) -> str | None:
    if feed.kind is not Kind.SITEMAP or feed.poll.last_entry_at or (changes and changes.new):
        return None
    return "It has no entries, as its sitemap has listed no article so far."


def _pace(feed: Feed, changes: Changes | None, hints: Hints, now: datetime) -> Pace:
    dates = [item.entry.published_at for item in changes.new] if changes else []
    if hints.update_period and feed.poll.pace.paced_at is None:
        dates = [date for date in dates if date]  # An undated backlog is no rate to overrule it.
    return schedule.observe(feed.poll.pace, dates, now)


def _news(
    feed: Feed, changes: Changes | None, description: Description, source: str | None, now: datetime
) -> News:
    if changes:
        description = replace(description, ambiguous=tuple(changes.ambiguous))
    changes = changes or Changes()
    pictureless = [
        min(item.entry.published_at or now, now) + IMAGE_AGE
        for item in changes.new
        if item.entry.url and not item.entry.image_url
    ]
    images_until = max([*pictureless, feed.poll.images_until or now])
    return News(
        changes=changes,
        description=None
        if (description, source) == (feed.description, feed.source)
        else description,
        source=source,
        last_entry_at=now if changes.new else feed.poll.last_entry_at,
        intake=intake.after(feed, len(changes.new), now),
        images_until=images_until if images_until > now else None,
    )


def _described(feed: Feed, reading: Reading) -> Description:
    description, response = feed.description, reading.response
    if document := reading.documents.get(None):
        links = read_link_header(response.headers.get("link", ""), str(response.url))
        # WebSub, section 4: the headers come before the document.
        hub = next((link.url for link in links if "hub" in link.relations), document.hub_url)
        topic = next((link.url for link in links if "self" in link.relations), document.self_url)
        description = replace(
            description,
            title=document.title or description.title,
            site_url=document.site_url or description.site_url,
            description=document.description,
            language=document.language,
            icon_url=document.icon_url,
            hints=document.raw.hints,
            hub_url=hub,
            topic_url=(topic or str(response.url)) if hub else None,
        )
    if feed.kind is Kind.SITEMAP:  # It seldom names its site.
        site = response.url
        return replace(
            description, title=description.title or site.host, site_url=f"{site.origin}/"
        )
    return description
