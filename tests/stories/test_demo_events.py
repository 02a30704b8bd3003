from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from youfeed.cli.demo_events import EVENTS
from youfeed.stories.rules.grouper import Grouper
from youfeed.stories.types import Headline


@pytest.mark.parametrize("seed", range(10))
def test_each_event_of_the_demo_is_one_story_in_whatever_order_its_sites_are_read(seed):
    reports = [(event, report) for event, told in EVENTS.items() for report in told]
    Random(seed).shuffle(reports)
    now = datetime(2026, 3, 9, tzinfo=UTC)
    stories = (
        Grouper()
        .group(
            Headline(n, one.host, one.title, one.excerpt, now + timedelta(seconds=one.seconds), now)
            for n, (_, one) in enumerate(reports)
        )
        .stories
    )
    pairs = {(event, stories[n]) for n, (event, _) in enumerate(reports)}
    assert len(pairs) == len(set(stories.values())) == len(EVENTS)
