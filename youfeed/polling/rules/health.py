"""The state machine of a feed that is refused or fails. Success resets it to `Health()`."""

from dataclasses import replace
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from youfeed.display import duration
from youfeed.errors import HOLDS, PAUSES, REFUSALS, Cause
from youfeed.feeds.types import Health, State
from youfeed.fetch.rules.hosts import RESTS
from youfeed.units import DAY, FOREVER

LONGEST_BACKOFF = DAY
LONGEST_THROTTLING = 7 * DAY
_RESUME = "until an operator resumes it"


class Trouble(NamedTuple):
    cause: Cause
    message: str
    # The end of the pause, or of the wait for robots.txt.
    until: datetime | None = None
    # Whether most hosts are failing, so that the fault is likely our own network's.
    ours: bool = False
    origin: str | None = None


class Verdict(NamedTuple):
    health: Health
    due_at: datetime | None


def after_trouble(
    health: Health, trouble: Trouble, interval: float, now: datetime, random: Random
) -> Verdict:
    """`interval` is the feed's usual one: no trouble brings its next poll closer than that."""
    cause = trouble.cause
    throttled_since = (health.throttled_since or now) if cause is Cause.THROTTLED else None
    health = replace(
        health, cause=cause, throttled_since=throttled_since, failed_origin=trouble.origin
    )

    def verdict(state: State, wait: float | None, outlook: str = "", **counts: int) -> Verdict:
        reason = f"{trouble.message} {outlook}".strip()
        failures, refusals = (counts.get(n, getattr(health, n)) for n in ("failures", "refusals"))
        after = replace(health, state=state, reason=reason, failures=failures, refusals=refusals)
        if wait is None:
            return Verdict(after, None)
        due_at = now + timedelta(seconds=max(wait, interval))
        return Verdict(after, max(due_at, trouble.until or due_at))

    if cause is Cause.GONE:
        return verdict(State.GONE, None, "If it has a new address, move it there.")
    if trouble.until == FOREVER:
        return verdict(State.BLOCKED, None)
    if cause in REFUSALS:
        refusals = health.refusals + 1
        if refusals > len(RESTS):
            outlook = f"After {refusals} refusals in a row it is stopped {_RESUME}."
            return verdict(State.BLOCKED, None, outlook, refusals=refusals)
        rest = RESTS[refusals - 1]
        return verdict(State.BACKOFF, rest, f"It rests for {duration(rest)}.", refusals=refusals)
    if throttled_since and (now - throttled_since).total_seconds() >= LONGEST_THROTTLING:
        return verdict(State.BLOCKED, None, f"After a week of 429s it is stopped {_RESUME}.")
    if cause is Cause.DISALLOWED:
        return verdict(State.DISALLOWED, interval, "It resumes by itself once the rules allow it.")
    if cause in PAUSES or cause in HOLDS or cause is Cause.ROBOTS_UNAVAILABLE:
        return verdict(State.BACKOFF, interval)
    if trouble.ours:
        return verdict(State.BACKOFF, interval, "Most hosts are failing: check our own network.")
    failures = health.failures + 1
    backoff = min(interval * 2 ** min(failures - 1, 30), LONGEST_BACKOFF)
    return verdict(State.BACKOFF, backoff * random.uniform(0.9, 1), failures=failures)
