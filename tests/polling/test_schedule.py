from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from youfeed.feeds.types import Pace
from youfeed.formats.types import Hints
from youfeed.polling.rules.schedule import Band, Wishes, observe, plan

NOW = datetime(2026, 3, 4, 10, 30, tzinfo=UTC)
BAND = Band(900, 3600)


def pace_of(gap, entries=20):
    return observe(Pace(), [NOW - timedelta(seconds=gap * n) for n in range(1, entries + 1)], NOW)


def interval(pace, **wishes):
    return plan(pace, Wishes(**wishes), BAND, NOW, Random(0)).interval


@pytest.mark.parametrize(
    ("gap", "expected"), [(300, 900), (4 * 3600, 1300), (9 * 3600, 1950), (30 * 86400, 3600)]
)
def test_the_interval_follows_the_square_root_of_the_rate(gap, expected):
    assert interval(pace_of(gap)) == pytest.approx(expected, rel=0.03)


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
