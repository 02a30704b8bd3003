from datetime import UTC, datetime, timedelta

import pytest

from tests.stories.support import BRIDGE, FERRY, POOL
from youfeed.admin import publishers
from youfeed.entries import deletion
from youfeed.entries.entry import Entry
from youfeed.errors import NotFound
from youfeed.reading import marks, selections, stories, subscriptions, timelines
from youfeed.reading.stories import best_headline
from youfeed.reading.types import Query, StoryOrder
from youfeed.stories import progress

HOUR = 3600
PICTURE = '<enclosure url="https://{}/foto.jpg" type="image/jpeg"/>'


async def front(app, user="admin", order=StoryOrder.TOP, **query):
    return (await stories.front_page(app.db, Query(user, **query), order)).stories


def titles(story):
    return {marked.entry.title for marked in story.entries}


async def report_bridge(press, **fields):
    for host, title in zip(("a.test", "b.test", "c.test"), BRIDGE, strict=True):
        await press.publish(host, title, **fields)


async def test_top_weighs_sources_against_age_and_latest_goes_by_age(press, app):
    await report_bridge(press, age=5 * HOUR)
    await press.publish("a.test", POOL, age=60)
    await press.publish("a.test", FERRY[0], age=40 * HOUR)
    await press.publish("b.test", FERRY[0], age=40 * HOUR)
    await press.publish("a.test", "Rubato un trattore", age=50 * HOUR)
    assert [(story.id, story.sources) for story in await front(app)] == [(1, 3), (2, 1), (3, 2)]
    assert [story.id for story in await front(app, order=StoryOrder.LATEST)] == [2, 1, 3, 4]


async def test_a_papers_sections_and_its_article_in_another_feed_are_one_source(press, app):
    await press.publish("www.giornale.test", BRIDGE[0], link="https://www.giornale.test/ponte")
    await press.publish("asti.giornale.test", BRIDGE[1])
    await press.publish("rassegna.test", BRIDGE[0], link="https://www.giornale.test/ponte")
    [story] = await front(app)
    assert (story.sources, len(story.entries)) == (1, 2)


async def test_a_story_shows_only_what_the_caller_may_see(press, app):
    secret = BRIDGE[2] + " (riservato)"
    await press.publish("private.test", secret, user="anna", extra=PICTURE.format("private.test"))
    with pytest.raises(NotFound):
        await stories.story(app.db, Query(listed=True), 1)
    await press.publish("a.test", BRIDGE[0])
    # The listed entry opens a story of its own, which takes in the private one.
    [annas] = await front(app, "anna")
    assert (annas.id, annas.title, annas.image_url) == (2, secret, "https://private.test/foto.jpg")
    for [story] in (await front(app), await front(app, None, listed=True)):
        assert (story.id, story.title, story.image_url, story.sources) == (2, BRIDGE[0], None, 1)
    assert await front(app, "stranger") == []


async def test_folders_and_mutes_choose_a_storys_entries(press, app):
    await report_bridge(press)
    await press.publish("a.test", POOL)
    await subscriptions.arrange(app.db, "admin", press.feeds["b.test"], folders=["Italia / Nord"])
    [story] = await front(app, folder="Italia")
    assert (titles(story), story.sources) == ({BRIDGE[1]}, 1)
    await selections.set_mutes(app.db, "admin", ["piscina", "paura"])
    [story] = await front(app)
    assert (titles(story), story.sources) == (set(BRIDGE[:2]), 2)


async def test_a_story_is_unread_while_any_entry_is_and_marking_it_marks_them_all(press, app):
    await report_bridge(press)
    await marks.mark(app.db, "admin", [1], read=True)
    [story] = await front(app, read=False)
    assert {one.entry.id for one in story.entries if not one.read} == {2, 3}
    await marks.mark_story(app.db, "admin", story.id, read=True, saved=True)
    assert await front(app, read=False) == []
    assert all(one.read and one.saved for one in (await front(app))[0].entries)

    await press.publish("d.test", BRIDGE[0])
    assert len(await front(app, read=False)) == 1
    await marks.mark_all_read(app.db, "admin", await timelines.present(app.db))
    assert await front(app, read=False) == []
    await marks.mark(app.db, "admin", [2], read=False)
    assert len(await front(app, read=False)) == 1


async def test_a_former_id_names_the_merged_story(press, app):
    for host, title in zip(("a.test", "b.test", "a.test"), FERRY, strict=True):
        await press.publish(host, title)
    await progress.sweep_merges(app.db)
    for story_id in (1, 2):
        story = await stories.story(app.db, Query("admin"), story_id)
        assert (story.id, titles(story)) == (2, set(FERRY))
    await marks.mark_story(app.db, "admin", 1, read=True)
    assert await front(app, read=False) == []


@pytest.mark.parametrize("order", StoryOrder)
@pytest.mark.parametrize("seen_first", [1, 2, 3])
async def test_paging_holds_still_while_stories_grow_merge_and_are_read(
    press, app, order, seen_first
):
    told = [POOL, FERRY[0], "Rubato un trattore", FERRY[1], BRIDGE[0]]
    for hours, (name, title) in enumerate(zip("daebf", told, strict=True), 1):
        url = press.write(f"{name}.test", title, age=hours * HOUR)
        await app.add(url)
    await app.poll()
    query = Query("admin", read=False)
    seen, start = await stories.front_page(app.db, query, order, seen_first)

    await press.publish("a.test", FERRY[2], age=60)
    await press.publish("c.test", BRIDGE[1], age=60)
    await press.publish("c.test", "Nevica in collina", age=10 * HOUR)
    await marks.mark(app.db, "admin", [seen[0].entries[0].entry.id], read=True)
    while start:
        page, start = await stories.front_page(app.db, query, order, 1, start)
        seen = [*seen, *page]
    assert [min(titles(story) & set(told), key=told.index) for story in seen] == [
        title for title in told if title != FERRY[1]
    ]


async def test_an_edit_a_purge_a_takedown_and_retention_leave_no_trace(press, app):
    await report_bridge(press, name="bridge")
    await press.publish("d.test", BRIDGE[0] + " (foto)", "bridge")
    await publishers.block(app.db, "c.test", purge=True)
    await deletion.take_down(app.db, "https://d.test/bridge")
    await press.publish("a.test", "Ponte crollato ad Asti", "bridge")
    [story] = await front(app)
    assert titles(story) == {"Ponte crollato ad Asti", BRIDGE[1]} and story.title in titles(story)

    for host in ("a.test", "b.test"):
        press.items[host].clear()
        await press.publish(host, POOL)
    await app.db.execute("UPDATE entries SET missing_since = missing_since - interval '91 days'")
    await app.poll()
    assert [story.title for story in await front(app)] == [POOL]
    with pytest.raises(NotFound):
        await stories.story(app.db, Query("admin"), story.id)


async def test_stories_outlive_a_merge_of_feeds(press, app):
    for host in ("old.test", "new.test"):
        await press.publish(host, BRIDGE[0], link="https://a.test/ponte")
    await press.publish("old.test", POOL)
    await app.move(press.feeds["old.test"], press.site.url(host="new.test"))
    found = {(story.id, story.title, len(story.entries)) for story in await front(app)}
    assert found == {(1, BRIDGE[0], 1), (2, POOL, 1)}


def test_the_best_headline_is_the_plain_and_whole_report():
    def best(*titles):
        start = datetime(2026, 3, 9, tzinfo=UTC)
        blank = dict.fromkeys(Entry.__dataclass_fields__)
        told = [
            Entry(**blank | {"id": n, "title": title, "published_at": start + timedelta(hours=n)})
            for n, title in enumerate(titles)
        ]
        return best_headline(told).title

    plain = "Crolla un ponte sul Tanaro ad Asti"
    assert best("«Un boato», il racconto da Asti", None, plain, "Tanaro, crolla il ponte") == plain
    assert best(plain + " e…", "Asti senza ponte") == "Asti senza ponte"
