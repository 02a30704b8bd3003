"""The end of a poll: decide what follows from its outcome, and commit that."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from youfeed.context import Context
from youfeed.entries import compare as ingest
from youfeed.entries.rules.identity import Stored
from youfeed.errors import PAUSES, REFUSALS, UNREACHABLE, Cause, FetchError
from youfeed.feeds.rules import moves
from youfeed.feeds.store.moves import move
from youfeed.fetch.rules import responses, validators
from youfeed.fetch.store import hosts
from youfeed.formats.feeds.document import Document
from youfeed.formats.pages import read_link_header
from youfeed.formats.types import Kind
from youfeed.hashing import digest
from youfeed.model import FOREVER, Feed, Health, Move
from youfeed.polling.reading import Reading
from youfeed.polling.rules import schedule
from youfeed.polling.rules.health import Trouble, after_trouble
from youfeed.polling.store.commits import Commit
from youfeed.urls import Url

DEFERRED = "deferred"
HELD = "held"
LOST = "lease_lost"
# Time for the polls that fail together to be counted, before we ask whose fault it is.
_WAIT_FOR_OTHER_FAILURES = 0.5
_COMMIT_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Result:
    feed: Feed
    outcome: str
    new: int = 0
    edited: int = 0
    reason: str | None = None


async def succeed(context: Context, feed: Feed, reading: Reading) -> Result:
    """Store a reading. If a push has written entries meanwhile, they are compared again."""
    for _ in range(_COMMIT_ATTEMPTS):
        comparison = ingest.Comparison()
        if reading.documents or reading.parts is not None:
            comparison = await ingest.compare(context, feed, reading.documents, _coverage(reading))
        changes, now = comparison.changes, context.db.now()
        after = _after_success(context, ingest.with_new_entries(feed, changes, now), reading, now)
        new = len(changes.new) if changes else 0
        edited = sum(update.is_visible for update in changes.updates) if changes else 0
        outcome = "not_modified" if reading.response.status == 304 else "unchanged"
        outcome = "updated" if new or edited else outcome
        if await context.commit(Commit(after, now, outcome, *comparison)):
            if changes:
                ingest.tally(context, changes, now, is_backlog=feed.last_success_at is None)
            return Result(await _moved(context, after, reading), outcome, new, edited)
        if changes is None:
            break
    return Result(feed, LOST)


async def fail(context: Context, feed: Feed, error: FetchError) -> Result:
    is_ours = False
    if error.cause in UNREACHABLE:
        await asyncio.sleep(_WAIT_FOR_OTHER_FAILURES)
        is_ours = context.gate.reachability.is_our_fault(context.db.now())
    now = context.db.now()
    usual = feed.own_interval or context.band.clamp(feed.interval_seconds or 0)
    trouble = Trouble(error.cause, str(error), error.retry_at, is_ours)
    verdict = after_trouble(feed.health, trouble, usual, now, context.random)
    after = replace(
        feed,
        polls=feed.polls + 1,
        last_status=error.status,
        last_polled_at=now,
        queued_until=None,
        health=verdict.health,
        due_at=verdict.due_at,
        move=Move(),
        validators=validators.after_failure(feed.validators, now)
        if error.status
        else feed.validators,
        images_until=None if error.cause in REFUSALS else feed.images_until,
    )
    is_refusal = error.cause in (*REFUSALS, *PAUSES, Cause.GONE)
    won = await context.commit(Commit(after, now, error.cause, is_refusal=is_refusal))
    return Result(after, error.cause if won else LOST, reason=verdict.health.reason)


async def defer(context: Context, feed: Feed, error: FetchError, *, has_asked: bool) -> Result:
    """Hand back a feed that could not be fetched now. That is no poll, and no failure."""
    is_held = error.cause is not Cause.BUSY
    after = replace(feed, queued_until=None if error.retry_at == FOREVER else error.retry_at)
    if has_asked:  # It was stopped between two hops, and the first must not be repeated early.
        after = replace(after, due_at=context.db.now() + timedelta(seconds=context.band.shortest))
    await context.commit(Commit(after, context.db.now()))
    if is_held:
        await hosts.show_on_feeds(context.db, Url.parse(feed.url).host, context.band.shortest)
    return Result(after, HELD if is_held else DEFERRED, reason=str(error))


def _after_success(context: Context, feed: Feed, reading: Reading, now: datetime) -> Feed:
    response = reading.response
    if document := reading.documents.get(None):
        feed = _described_by(feed, document, reading)
    if feed.kind is Kind.SITEMAP:  # It seldom names its site.
        site = response.url
        feed = replace(feed, title=feed.title or site.host, site_url=f"{site.origin}/")
    wishes = schedule.Wishes(
        hints=feed.hints,
        cache_lifetime=responses.cache_lifetime(response.headers, now),
        is_pushed=feed.pushed_until is not None and feed.pushed_until > now,
        own_interval=feed.own_interval,
    )
    plan = schedule.plan(feed.pace, wishes, context.band, now, context.random)
    moved_to = response.moved_to.full if response.moved_to else None
    return replace(
        feed,
        polls=feed.polls + 1,
        last_status=response.status,
        last_polled_at=now,
        last_success_at=now,
        queued_until=None,
        health=Health(),
        validators=reading.validators,
        parts=feed.parts if reading.parts is None else reading.parts,
        # Until the move is made, so that a crash in between leads to discovery again.
        source=feed.source if reading.found_at else None,
        move=moves.after_poll(feed.move, None if moved_to == feed.url else moved_to),
        interval_seconds=plan.interval,
        interval_basis=plan.basis,
        due_at=plan.due_at,
    )


def _described_by(feed: Feed, document: Document, reading: Reading) -> Feed:
    response = reading.response
    links = read_link_header(response.headers.get("link", ""), str(response.url))
    # WebSub, section 4: the headers come before the document.
    hub = next((link.url for link in links if "hub" in link.relations), document.hub_url)
    topic = next((link.url for link in links if "self" in link.relations), document.self_url)
    return replace(
        feed,
        title=document.title or feed.title,
        site_url=document.site_url or feed.site_url,
        hints=document.raw.hints,
        hub_url=hub,
        topic_url=(topic or str(response.url)) if hub else None,
    )


def _coverage(reading: Reading) -> Callable[[Stored], bool]:
    """An entry has left its feed only if a complete document should have listed it."""
    whole = {part for part, document in reading.documents.items() if document.raw.complete}
    if None in reading.documents:
        return lambda _: None in whole
    watched = {digest(url) for url in reading.parts or ()}
    return lambda entry: entry.part in whole or entry.part not in watched


async def _moved(context: Context, feed: Feed, reading: Reading) -> Feed:
    url = reading.found_at or (reading.response.url if moves.is_settled(feed.move) else None)
    if url is None:
        return feed
    return replace(feed, id=await move(context.db, feed.id, url, restart=False), url=url.full)
