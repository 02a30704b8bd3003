"""Answers to an operator's questions: how are things, why this feed, what did that host get."""

import asyncio
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from youfeed import alerts, entries, feeds, fetch, metrics, polling, stories, users
from youfeed.admin.rules import figures
from youfeed.admin.store import overviews
from youfeed.admin.types import LastDay
from youfeed.db import keyvalue
from youfeed.db.database import Database
from youfeed.display import as_dict, count, duration, iso, relative, size
from youfeed.errors import DatabaseUnavailable
from youfeed.feeds import State, Summary
from youfeed.feeds.types import CrowdedHost, PollState
from youfeed.fetch.rules.turns import spacing
from youfeed.fetch.types import Traffic
from youfeed.settings import Settings
from youfeed.units import MINUTE
from youfeed.urls import shown, without_tokens

Report = dict[str, Any]

CROWDING_RENEWED = 10 * MINUTE
_CROWDED = "crowded hosts"
_MANY_FEEDS = 50_000


async def status(db: Database, settings: Settings) -> Report:
    counts, crowded, (stored, is_exact) = await asyncio.gather(
        feeds.count_by_state(db),
        _crowded_hosts(db, settings),
        entries.count(db),
    )
    states = dict.fromkeys(map(str, State), 0)
    reasons: Counter[str] = Counter()
    for row in counts:
        states[row.state] += row.feeds
        if row.cause:
            reasons[row.cause] += row.feeds
    held = await fetch.count_holds(db)
    report = {
        "feeds": sum(states.values()),
        "entries": stored,
        "entries_exact": is_exact,
        "overdue": sum(row.overdue for row in counts),
        "workers": await metrics.workers(db),
        "story_lag_seconds": await stories.lag(db) if settings.stories else None,
        "states": states,
        "reasons": dict(reasons.most_common()),
        "paused_hosts": held.paused,
        "blocked_hosts": held.blocked,
        "crowded_hosts": crowded,
        "webhooks": await alerts.list_webhooks(db),
        "last_day": await last_day(db),
        "database_trouble": await db.trouble(),
    }
    return report | {"warnings": _warnings(report, settings)}


async def show(db: Database, name: str) -> Report:
    feed = await feeds.resolve(db, name)
    public = (await users.named(db, None, [await feeds.summary(db, feed.id)]))[0]
    explanation = _explain(feed.poll, public, db.now())
    if public.next_poll_at and not await metrics.workers(db):
        explanation += " No worker is running: start one with `youfeed run`."
    return as_dict(public) | {
        "explanation": without_tokens(explanation),
        "kind": feed.kind,
        "last_success_at": feed.poll.last_success_at,
        "last_entry_at": feed.poll.last_entry_at,
        "own_interval_seconds": feed.own_interval,
        "user_agent": feed.user_agent,
        "moving_to": feed.poll.move.moving_to and without_tokens(shown(feed.poll.move.moving_to)),
        "hub_url": feed.description.hub_url,
        "hub_problem": await polling.hub_problem(db, feed.id),
        "pushed_until": feed.pushed_until,
        "polls": await feeds.recent_polls(db, feed.id),
    }


async def last_day(db: Database) -> LastDay:
    return figures.of_day(
        await metrics.totals_since(db, db.now() - timedelta(days=1)), metrics.HISTOGRAMS
    )


async def find_crowded_hosts(db: Database, settings: Settings) -> list[CrowdedHost]:
    """It reads every feed. Where that takes long the answer is kept, and the service renews it."""
    band = settings.min_interval, settings.max_interval
    crowded = await feeds.crowded_hosts(db, spacing(settings.host_rate), *band)
    if await overviews.has_feeds(db, _MANY_FEEDS):
        with suppress(DatabaseUnavailable):  # `status` must work where nothing can be stored.
            await keyvalue.put(db, _CROWDED, list(map(as_dict, crowded)), 2 * CROWDING_RENEWED)
    return crowded


def in_words(traffic: Traffic) -> str:
    return (
        f"{count(traffic.requests, 'request')}, peak {traffic.peak_per_second} a second, "
        f"{traffic.share_of_304s:.0%} answered 304, {size(traffic.bytes)} downloaded."
    )


async def _crowded_hosts(db: Database, settings: Settings) -> list[CrowdedHost]:
    if (kept := await keyvalue.get(db, _CROWDED)) is not None:
        return [CrowdedHost(**host) for host in kept]
    return await find_crowded_hosts(db, settings)


def _explain(poll: PollState, public: Summary, now: datetime) -> str:
    next_poll_at = public.next_poll_at
    if public.state == State.UNFOLLOWED:
        return "Nobody follows it, so it is not polled until it is added again."
    if next_poll_at is None:
        return f"No poll is planned. {public.reason}"
    when = f"The next poll is at {iso(next_poll_at)}, {relative(next_poll_at, now)}"
    if next_poll_at <= now:
        when = f"Its poll has been due since {iso(next_poll_at)}, {relative(next_poll_at, now)}"
    if public.reason:
        failures = poll.health.failures
        doubling = f" After {count(failures, 'failure')} in a row the wait doubles, up to a day."
        return f"{when}. {public.reason}{doubling if failures else ''}"
    if poll.queued_until and poll.due_at and poll.queued_until > max(poll.due_at, now):
        return f"{when}: it is queueing for a turn within its host's rate limit or Crawl-delay."
    if not poll.polls or poll.interval_seconds is None:
        return f"{when}: it has not been read yet."
    basis = poll.interval_basis or "an operator changed its interval"
    interval = duration(round(poll.interval_seconds))
    return f"{when}: it is polled about every {interval}, because {basis}."


def _warnings(report: Report, settings: Settings) -> list[str]:
    warnings = [
        f"{host.host} has more feeds than its rate can serve: {host.feeds:,} feeds want "
        f"{host.wanted_an_hour:,} requests an hour, and it may get {host.allowed_an_hour:,}."
        for host in report["crowded_hosts"]
    ]
    if trouble := report["database_trouble"]:  # Workers cannot say that they are alive, then.
        warnings.insert(0, trouble.sentence)
    elif not report["workers"] and report["feeds"] > report["states"][State.UNFOLLOWED]:
        warnings.append("No worker is running, so nothing is polled: start `youfeed run`.")
    if report["workers"] and (lag := report["story_lag_seconds"] or 0) > MINUTE:
        warnings.append(
            f"Stories are {duration(round(lag))} behind: look for grouping_failed in the log, and "
            "check that YOUFEED_STORIES is on for the workers."
        )
    for webhook in report["webhooks"]:
        if webhook.failures:
            warnings.append(f"Webhook {webhook.id} is failing. {webhook.last_error}")
        elif webhook.lag_seconds > MINUTE:
            warnings.append(
                f"Webhook {webhook.id} is {duration(round(webhook.lag_seconds))} behind: check "
                "that `youfeed run` is running, and that the receiver answers quickly."
            )
    if not settings.contact:
        warnings.append("The bot page names no contact for webmasters: set YOUFEED_CONTACT.")
    return warnings
