"""What a poll learns, the outcome that follows from it, and how that is reported."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from random import Random
from typing import Any, NamedTuple

from youfeed.display import FOREVER, as_dict
from youfeed.entries.identity import Changes
from youfeed.errors import HOLDS, PAUSES, REFUSALS, Busy, Cause, FetchError, OurTrouble
from youfeed.feeds import hubs, moves, schedule
from youfeed.feeds.intake import OVER_LIMIT, after
from youfeed.feeds.readings import Reading, validators_after
from youfeed.feeds.schedule import Plan, Trouble, after_trouble
from youfeed.feeds.types import Description, Feed, Health, Move, Pace, PastPoll, State
from youfeed.fetch import responses
from youfeed.fetch.failures import Remembered
from youfeed.fetch.types import Validators
from youfeed.parsing.pages import read_link_header
from youfeed.parsing.types import Hints, Kind
from youfeed.urls import Url, without_tokens

# A result's outcome when its feed was handed back, kept from its host, or taken over.
DEFERRED = "deferred"
HELD = "held"
LOST = "lease_lost"


class OverShare(Busy):
    """The reader's own feeds have had their polls of a site for now."""

    def __init__(self, message: str, retry_at: datetime, share: int) -> None:
        super().__init__(message, retry_at)
        self.args = (message,)  # It is a feed's reason, and there is nobody to try again.
        self.share = share


class Failure(NamedTuple):
    error: FetchError
    # Whether a request for the feed went out.
    has_asked: bool = False
    # Whether most hosts are failing, so that the fault is likely our own network's.
    is_ours: bool = False


@dataclass(frozen=True, slots=True)
class Answered:
    """What follows from every poll that succeeds."""

    at: datetime
    status: int
    plan: Plan
    pace: Pace
    validators: Validators
    move: Move
    crawl_delay: float | None
    # Why a healthy feed lacks entries, where that would puzzle.
    reason: str | None
    left_out_at: datetime | None
    # Seconds since its last success that do not count towards retention.
    unwatched: float
    served_by: str | None


@dataclass(frozen=True, slots=True)
class NotModified(Answered):
    """A 304, or the same body again."""


@dataclass(frozen=True, slots=True)
class News:
    """What documents have brought."""

    changes: Changes
    # None if it is as before.
    description: Description | None
    source: str | None
    last_entry_at: datetime | None
    intake: tuple[tuple[int, int], ...]
    images_until: datetime | None


@dataclass(frozen=True, slots=True)
class Updated(Answered):
    """The feed answered with documents."""

    news: News
    parts: dict[str, Any] | None


@dataclass(frozen=True, slots=True)
class Pushed:
    """It leaves the schedule and the validators alone."""

    at: datetime
    news: News
    pace: Pace
    reason: str | None
    left_out_at: datetime | None


@dataclass(frozen=True, slots=True)
class Failed:
    at: datetime
    status: int | None
    health: Health
    due_at: datetime | None
    # When a request last went without validators, which this one may have.
    read_whole_at: datetime | None
    crawl_delay: float | None

    @property
    def is_refusal(self) -> bool:
        return self.health.cause in (*REFUSALS, *PAUSES, Cause.GONE)


@dataclass(frozen=True, slots=True)
class Deferred:
    """The feed could not be fetched now. That is no poll, and no failure."""

    queued_until: datetime | None
    due_at: datetime | None
    crawl_delay: float | None
    reason: str | None
    awaited_share: int | None = None
    waiting_since: datetime | None = None


Outcome = NotModified | Updated | Pushed | Failed | Deferred


@dataclass(frozen=True, slots=True)
class Result:
    feed_id: int
    url: str
    # As in the feed's history: `updated`, `unchanged`, `not_modified`, or a failure's cause.
    outcome: str
    status: int | None = None
    due_at: datetime | None = None
    new: int = 0
    edited: int = 0
    reason: str | None = None
    images_until: datetime | None = None
    # robots.txt kept us out, so the feed was not asked for. That is no poll to count.
    was_kept_out: bool = False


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
            reason=OVER_LIMIT if left_out_at else _why_empty(feed, changes),
            left_out_at=left_out_at,
            unwatched=self._unwatched(feed, now),
            served_by=response.url.host if response.redirects else None,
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
        kept = responses.after_failure(poll.validators, now) if error.status else poll.validators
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
        return Pushed(now, news, pace, _reason(feed, OVER_LIMIT), now)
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
        intake=after(feed, len(changes.new), now),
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


def history_of(outcome: Outcome) -> PastPoll | None:
    """None for what was no poll."""
    if isinstance(outcome, Deferred | Pushed):
        return None
    if isinstance(outcome, Failed):
        return PastPoll(outcome.at, str(outcome.health.cause), outcome.status, 0, 0)
    if isinstance(outcome, Updated):
        changes = outcome.news.changes
        new, edited = len(changes.new), sum(update.is_visible for update in changes.updates)
        if new or edited:
            return PastPoll(outcome.at, "updated", outcome.status, new, edited)
    name = "not_modified" if outcome.status == 304 else "unchanged"
    return PastPoll(outcome.at, name, outcome.status, 0, 0)


def result_of(feed: Feed, outcome: Outcome) -> Result:
    if isinstance(outcome, Deferred | Pushed) or not (poll := history_of(outcome)):
        return Result(feed.id, feed.url, DEFERRED)
    if isinstance(outcome, Failed):
        reason = outcome.health.reason
        return Result(feed.id, feed.url, poll.outcome, poll.status, outcome.due_at, reason=reason)
    return Result(
        *(feed.id, feed.url, poll.outcome, poll.status, outcome.plan.due_at),
        new=poll.new_entries,
        edited=poll.edited_entries,
        images_until=(outcome.news if isinstance(outcome, Updated) else feed.poll).images_until,
    )
