"""When to poll a healthy feed next."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from random import Random
from typing import NamedTuple

from youfeed.display import count
from youfeed.feeds.types import Pace
from youfeed.formats.types import Hints
from youfeed.settings import Settings
from youfeed.units import DAY, HOUR

# The interval for one entry an hour. For entries that arrive at random, delay is least when the
# interval falls with the square root of the rate (Sia, Cho and Cho, 2007).
ONE_AN_HOUR = 650
MEMORY = 7 * DAY
JITTER = 0.03
PUSHED = "its hub pushes new entries"


class Band(NamedTuple):
    shortest: float
    longest: float

    @classmethod
    def of(cls, settings: Settings) -> "Band":
        return cls(settings.min_interval, settings.max_interval)

    def clamp(self, seconds: float) -> float:
        return min(max(seconds, self.shortest), self.longest)


class Wishes(NamedTuple):
    """All that may lengthen the wait that the publishing rate alone would give."""

    hints: Hints = Hints()
    cache_lifetime: float = 0
    is_pushed: bool = False
    own_interval: float | None = None


class Plan(NamedTuple):
    interval: float
    basis: str
    due_at: datetime


def observe(pace: Pace, dates: Sequence[datetime | None], now: datetime) -> Pace:
    """Count the entries that a poll found new. An undated one counts from now."""
    ages = sorted(max((now - (date or now)).total_seconds(), 0) for date in dates)
    if pace.paced_at is None:
        # The oldest are left out, as one pinned entry would stretch a day's news over years.
        ages = ages[: len(ages) - len(ages) // 4]
        elapsed = max(ages, default=0)
    else:
        elapsed = max((now - pace.paced_at).total_seconds(), 0)
    fade = math.exp(-elapsed / MEMORY)
    return Pace(
        entries_seen=round(
            pace.entries_seen * fade + sum(math.exp(-age / MEMORY) for age in ages), 6
        ),
        watched=pace.watched * fade + MEMORY * (1 - fade),
        paced_at=now,
    )


def entries_an_hour(pace: Pace) -> float:
    return pace.entries_seen * HOUR / max(pace.watched, HOUR)


def plan(pace: Pace, wishes: Wishes, band: Band, now: datetime, random: Random) -> Plan:
    if wishes.own_interval is not None:
        interval = max(wishes.own_interval, band.shortest)
        wait = interval * random.uniform(1, 1 + JITTER)
        return Plan(interval, "an operator set its interval", now + timedelta(seconds=wait))

    floor, reason = max(
        (band.shortest, ""),
        (wishes.hints.ttl, "its ttl or sy:updatePeriod asks for a longer wait"),
        (wishes.cache_lifetime, "its Cache-Control or Expires header asks for a longer wait"),
        (band.longest if wishes.is_pushed else 0, PUSHED),
        key=lambda wish: wish[0],
    )
    floor = band.clamp(floor)
    interval, basis = _by_rate(pace, band)
    if floor > interval:
        interval, basis = floor, reason
    wait = random.uniform(max(interval * (1 - JITTER), floor), band.clamp(interval * (1 + JITTER)))
    if (unskipped := _past_skipped_hours(wait, wishes.hints, band, now)) > wait:
        wait, interval = unskipped, max(interval, unskipped)
        basis = "its skipHours or skipDays asks for a longer wait"
    return Plan(interval, basis, now + timedelta(seconds=wait))


def describe_rate(pace: Pace) -> str:
    daily = entries_an_hour(pace) * 24
    if daily < 1 / 7:
        return "it publishes less than one entry a week"
    entries, period = (daily, "day") if daily >= 1 else (daily * 7, "week")
    return f"it publishes about {count(round(entries), 'entry', 'entries')} a {period}"


def _by_rate(pace: Pace, band: Band) -> tuple[float, str]:
    rate = entries_an_hour(pace)
    # A staging band of seconds gets the same curve, scaled down to it.
    scale = min(band.longest / HOUR, 1)
    seconds = ONE_AN_HOUR * scale / math.sqrt(rate) if rate else band.longest
    return band.clamp(seconds), describe_rate(pace)


def _past_skipped_hours(wait: float, hints: Hints, band: Band, now: datetime) -> float:
    while wait < band.longest:
        moment = (now + timedelta(seconds=wait)).astimezone(UTC)
        if moment.hour not in hints.skip_hours and moment.weekday() not in hints.skip_days:
            break
        wait += HOUR - moment.minute * 60 - moment.second
    return min(wait, band.longest)
