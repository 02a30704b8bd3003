from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from tests.support.sites import item, rss
from youfeed.feeds.schedule import Band, Wishes, observe, plan
from youfeed.feeds.types import Pace
from youfeed.parsing.types import Hints

NOW = datetime(2026, 3, 4, 10, 30, tzinfo=UTC)
BAND = Band(900, 3600)
SYNDICATION = "http://purl.org/rss/1.0/modules/syndication/"
HOURLY = f'<sy:updatePeriod xmlns:sy="{SYNDICATION}">hourly</sy:updatePeriod>'


def pace_of(gap, entries=20):
    return observe(Pace(), [NOW - timedelta(seconds=gap * n) for n in range(1, entries + 1)], NOW)


def interval(pace, **wishes):
    return plan(pace, Wishes(**wishes), BAND, NOW, Random(0)).interval


def planned(pace, now):
    return plan(pace, Wishes(), BAND, now, Random(0))


def watching(days, is_publishing):
    """The pace after hourly polls up to NOW, with an entry in each hour that `is_publishing`."""
    pace = Pace()
    for hours in range(24 * days, -1, -1):
        now = NOW - timedelta(hours=hours)
        pace = observe(pace, [now] * is_publishing(now), now)
    return pace


@pytest.mark.parametrize(("rate", "expected"), [(12, 900), (1 / 4, 1022), (1 / 9, 1609), (0, 3600)])
def test_the_interval_falls_with_about_the_square_root_of_the_rate(rate, expected):
    steady = Pace(rate * 96, 96 * 3600, NOW, entries_today=rate * 24)
    assert interval(steady) == pytest.approx(expected, abs=1)


def test_a_feed_is_polled_most_at_its_own_hours_and_days():
    pace = watching(60, lambda now: now.hour in (14, 15) and now.weekday() < 5)
    night, afternoon = planned(pace, NOW.replace(hour=2)), planned(pace, NOW.replace(hour=14))
    sunday = planned(pace, NOW.replace(day=8, hour=14))
    assert (night.interval, afternoon.interval) == (3600, 900) and sunday.interval > 1800
    assert night.basis.endswith("a day, but few at this time")
    assert afternoon.basis.endswith("many of them at this time")


def test_a_quiet_feed_is_polled_sooner_after_it_has_published():
    pace = observe(watching(30, lambda _: False), [NOW], NOW)
    assert interval(pace) < 1800 and "just published" in planned(pace, NOW).basis
    assert interval(observe(pace, [], NOW + timedelta(days=2))) == 3600


def test_what_a_feed_remembers_stays_small():
    pace = watching(30, lambda _: 50)
    assert len(pace.by_hour) == 24 and 0 < sum(pace.by_hour) <= 300


@pytest.mark.parametrize(
    ("channel", "is_dated", "waits"),
    [
        (HOURLY, True, (900, 900)),
        (HOURLY, False, (3600, 3600)),
        (f"{HOURLY}<ttl>30</ttl>", True, (1800, 1800)),
    ],
)
async def test_update_period_only_stands_in_for_a_rate(app, site, channel, is_dated, waits):
    items = [item(f"a{n}", age=300 * n if is_dated else None) for n in range(1, 11)]
    site["/feed.xml"] = rss(*items, channel=channel)
    await app.add(site.url())
    first = (await app.feed())["interval_seconds"]
    await app.poll()
    assert (first, (await app.feed())["interval_seconds"]) == waits


def test_one_pinned_entry_does_not_hide_a_busy_feed():
    dates = [NOW - timedelta(minutes=5 * n) for n in range(10)] + [NOW - timedelta(days=900)]
    assert interval(observe(Pace(), dates, NOW)) == 900


def test_undated_and_future_entries_count_from_now():
    assert observe(Pace(), [None], NOW) == observe(Pace(), [NOW + timedelta(days=9)], NOW)
    assert observe(Pace(), [None], NOW).entries_seen == 1


def test_a_feed_that_falls_silent_drifts_to_the_top():
    assert interval(observe(pace_of(300), [], NOW + timedelta(days=30))) == 3600


@pytest.mark.parametrize(
    ("wishes", "expected"),
    [
        ({"hints": Hints(ttl=1800)}, 1800),
        ({"hints": Hints(ttl=86400)}, 3600),
        ({"hints": Hints(ttl=60)}, 900),
        ({"cache_lifetime": 2000}, 2000),
        ({"hints": Hints(skip_hours=(10,))}, 1800),
        ({"hints": Hints(skip_days=(NOW.weekday(),))}, 3600),
        ({"is_pushed": True}, 3600),
        ({"own_interval": 7200}, 7200),
    ],
)
def test_wishes_only_lengthen_the_wait(wishes, expected):
    assert interval(pace_of(300), **wishes) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("gap", [300, 4 * 3600, 30 * 86400])
def test_jitter_stays_inside_the_band(gap):
    random = Random(1)
    plans = [plan(pace_of(gap), Wishes(), BAND, NOW, random) for _ in range(200)]
    waits = {(planned.due_at - NOW).total_seconds() for planned in plans}
    assert len(waits) > 100
    assert 900 <= min(waits) <= max(waits) <= 3600
