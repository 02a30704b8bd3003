from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from youfeed.cli.demo import EVENTS
from youfeed.stories.grouper import Grouper
from youfeed.stories.profile import Headline


@pytest.mark.parametrize("seed", range(10))
def test_each_event_of_the_demo_is_one_story_in_whatever_order_its_sites_are_read(seed):
    reports = [(event, report) for event, told in EVENTS.items() for report in told]
    Random(seed).shuffle(reports)
    now = datetime(2026, 3, 9, tzinfo=UTC)
    headlines = [
        Headline(n, r.host, r.title, r.excerpt, now + timedelta(seconds=r.seconds), now, r.host)
        for n, (_, r) in enumerate(reports)
    ]
    stories = Grouper().group(headlines).stories
    pairs = {(event, stories[n]) for n, (event, _) in enumerate(reports)}
    assert len(pairs) == len(set(stories.values())) == len(EVENTS)
