"""One site's burst does not take over the front page, and paging still loses nothing."""

from collections import Counter
from datetime import UTC, datetime
from itertools import product
from random import Random

import pytest

from tests.stories.support import FERRY
from youfeed.hashing import digest
from youfeed.reading import marks, shares, stories
from youfeed.reading.shares import Ranked
from youfeed.reading.types import Query, StoryFold, StoryOrder, StoryPosition
from youfeed.web import cursors


async def burst(press, app, **sizes):
    """Headlines with no word in common. The first site's are the newest, and so on."""
    age, words = 600, map("a".join, product("bcdfglmnprt", repeat=3))
    for name, size in sizes.items():
        for _ in range(size):
            age += 60
            url = press.write(f"{name}.test", f"{next(words)}ix", age=age)
        press.feeds[f"{name}.test"] = await app.add(url, publish=True)


async def pages(app, limit, fold=None, cursor="", **query):
    found = []
    while cursor is not None:
        start = cursors.to_story_position(cursor, StoryOrder.TOP, fold)
        page = await stories.front_page(
            app.db, Query("admin", **query), StoryOrder.TOP, limit, start, fold
        )
        found.append(page.stories)
        cursor = cursors.of_story_position(page.next)
    return found


def sites(page):
    return Counter(story.entries[0].entry.url.split("/")[2][0] for story in page)


@pytest.mark.parametrize("fold", [None, StoryFold.SUBJECT])
async def test_a_burst_gets_a_third_of_each_page_until_the_others_run_out(press, app, fold):
    await burst(press, app, a=80, b=5, c=5, d=2)
    found = await pages(app, 6, fold)
    assert [sites(page)["a"] for page in found[:4]] == [2, 2, 2, 6]
    assert max(count for page in found[:3] for count in sites(page).values()) == 2
    ids = [story.id for page in found for story in page]
    assert len(ids) == len(set(ids)) == 92


async def test_the_share_is_of_what_is_unread(press, app):
    await burst(press, app, a=9, b=4, c=2, d=2)
    read = [entry["id"] for entry in await app.entries(feed_id=press.feeds["b.test"])]
    await marks.mark(app.db, "admin", read, read=True)
    assert list(map(sites, await pages(app, 6, read=False))) == [
        {"a": 2, "c": 2, "d": 2},
        {"a": 6},
        {"a": 1},
    ]


async def test_a_held_story_that_merges_with_a_shown_one_does_not_come_again(press, app):
    await burst(press, app, a=3)
    await press.publish("a.test", FERRY[0], age=3600)
    await press.publish("b.test", FERRY[1], age=7200)
    first = await stories.front_page(app.db, Query("admin"), limit=2)
    assert first.stories[1].title == FERRY[1]
    await press.publish("a.test", FERRY[2])
    [rest] = await pages(app, 5, cursor=cursors.of_story_position(first.next))
    assert [story.sources for story in rest] == [1, 1]


def test_any_mix_of_sites_and_page_sizes_gives_each_story_once_and_a_fair_share():
    def is_ahead(one, start):
        return one[:2] < (start.rank, start.id) or any(
            one.site == held.site and one[:2] <= held[1:] for held in start.held
        )

    for random in map(Random, range(300)):
        told_by = []
        for _ in range(random.randint(1, 25)):
            site = random.choice([None, None, *map(digest, "abcdefghij")])
            told_by += [site] * random.choice([1, 1, 2, 15])
        ranked = [Ranked(900 - n, n, n, site) for n, site in enumerate(told_by)]
        start, seen = StoryPosition(StoryOrder.TOP, datetime.now(UTC), 1), []
        while start:
            ahead = [one for one in ranked if is_ahead(one, start)]
            limit = random.randint(1, 20)
            page, start = shares.fill(ahead, limit, start)
            assert len(page) == min(limit, len(ahead))
            lone = Counter(one.site for one in page if one.site)
            most = max(lone.values(), default=0)
            if 3 * most > lone.total():
                # Only for want of others: whoever has any left is level with the first.
                assert all(
                    lone[one.site] >= most - 1 for one in ahead if one.site and one not in page
                )
            seen += page
            assert not start or len(start.held) <= shares.ENOUGH_SITES
        assert sorted(seen, reverse=True) == ranked
