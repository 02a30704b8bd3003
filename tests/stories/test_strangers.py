"""No feed changes the stories or the alerts of those who do not follow it."""

import pytest

from tests.stories.support import BRIDGE, FERRY, POOL
from tests.support.sites import item, rss
from youfeed.alerts import alerts, matcher
from youfeed.entries import changes
from youfeed.feeds import catalogue, stream
from youfeed.reading import marks, stories, timelines
from youfeed.reading.types import Query
from youfeed.stories import profile

QUAKE = "Terremoto a Norcia, scuole chiuse"


async def page(app, user):
    found = (await stories.front_page(app.db, Query(user, listed=user is None))).stories
    return sorted(sorted(one.entry.title for one in story.entries) for story in found)


async def store(app, url, user):
    """Follows and reads a feed, and leaves its entries ungrouped."""
    return (await app.services.following.add(user, url)).feed.id


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("position", range(3))
async def test_a_strangers_feed_bridges_nothing_whenever_it_comes(press, app, is_listed, position):
    told = [("a.test", FERRY[0], "anna"), ("b.test", FERRY[1], "anna")]
    told.insert(position, ("blog.test", FERRY[2], "bruno"))
    for host, title, user in told:
        feed = await store(app, press.write(host, title), user)
        await catalogue.set_listed(app.db, feed, is_listed and user == "anna")
        await app.services.group_new_entries()
    assert await page(app, "anna") == sorted([title] for title in FERRY[:2])


async def test_a_link_blog_hides_no_article_and_no_alert(press, app, receiver):
    titles = [POOL, QUAKE, BRIDGE[0]]
    await receiver.register(app, "alert")
    await press.publish("paper.test", "Benvenuti", user="anna")
    await alerts.add_alert(app.db, "anna", "piscina OR terremoto")
    for name in "abc":
        link = f"https://paper.test/{name}"
        await press.publish("blog.test", "Letture del giorno", name, "bruno", link=link)
    await marks.mark_all_read(app.db, "bruno", await timelines.present(app.db))
    for name, title in zip("abc", titles, strict=True):
        await press.publish("paper.test", title, name)
    assert await page(app, "anna") == sorted([title] for title in ("Benvenuti", *titles))
    assert receiver.alerts() == [("anna", POOL), ("anna", QUAKE)]

    # Nor does it fold them away, or pass marks from one to another by changing its links.
    [pool] = await app.entries(user="anna", search="piscina")
    await marks.mark(app.db, "anna", [pool["id"]], read=True)
    await press.publish("blog.test", "Letture del giorno", "a", link="https://paper.test/b")
    unread = await app.titles(user="anna", read=False, fold=True)
    assert unread == sorted(["Benvenuti", *titles[1:]])
    # Whoever does follow both still has each article in its own story.
    await app.add(press.site.url(host="paper.test"), "bruno")
    assert [QUAKE] in await page(app, "bruno")


async def test_a_feed_is_one_source_however_many_sites_it_links_to(press, app):
    for number in range(20):
        url = press.write("spam.test", POOL, link=f"https://site{number}.test/", age=60)
    await app.add(url)
    for host, title in zip(("a.test", "b.test"), BRIDGE, strict=False):
        await press.publish(host, title, age=3600)
    found = (await stories.front_page(app.db, Query("admin"))).stories
    assert [(story.sources, len(story.entries)) for story in found] == [(2, 2), (1, 20)]


async def test_who_followed_a_feed_first_does_not_decide_a_later_followers_stories(press, app):
    await press.publish("a.test", BRIDGE[0], user="bruno")
    await press.publish("b.test", BRIDGE[1], user="anna")
    await app.add(press.site.url(host="a.test"), "anna")
    assert await page(app, "anna") == [sorted(BRIDGE[:2])]
    assert (await stories.story(app.db, Query("bruno"), 1)).title == BRIDGE[0]


async def test_feeds_that_get_listed_are_grouped_with_each_other(press, app):
    await press.publish("a.test", BRIDGE[0], user="bruno")
    await press.publish("b.test", BRIDGE[1], user="anna")
    for feed in press.feeds.values():
        await catalogue.set_listed(app.db, feed, True)
    await app.services.group_new_entries()
    assert await page(app, None) == [sorted(BRIDGE[:2])]


@pytest.fixture
async def burst(app, site):
    """One reader's two feeds bring 200 entries, and then another's brings one."""
    for host in ("one.test", "two.test", "quiet.test"):
        site[f"{host}/feed.xml"] = rss(host)
        await app.add(site.url(host=host), "anna" if host == "quiet.test" else "bruno")
    await changes.register(app.db, "listener")
    for user in ("anna", "bruno"):
        await alerts.add_alert(app.db, user, "terremoto")

    async def poll():
        for host in ("one.test", "two.test"):
            items = (item(f"{host}{n}", title=f"parola{n}") for n in range(100))
            site[f"{host}/feed.xml"] = rss(*items)
        site["quiet.test/feed.xml"] = rss(item("quake", title=QUAKE))
        for feed in (1, 2, 3):
            worker = app.services.worker(lambda _: None)
            await worker.poll_round([feed], early=True, announce=lambda _: None)

    return poll


async def test_a_burst_keeps_no_other_reader_waiting_and_is_done_exactly_once(app, burst):
    await burst()
    done = []

    async def work(_, ids):
        done.extend(ids)

    async def fail(*_):
        raise RuntimeError

    with pytest.raises(RuntimeError):
        await changes.consume_entries(app.db, "listener", fail, 100)
    assert await changes.consume_entries(app.db, "listener", work, 100)
    assert 204 in done and len(done) == 25
    while await changes.consume_entries(app.db, "listener", work, 100):
        pass
    assert sorted(done) == list(range(4, 205))


async def test_alerts_wait_for_their_own_entrys_story_and_not_for_a_burst(app, burst, receiver):
    await receiver.register(app, "alert")
    await burst()
    cursor, grouping = await changes.present(app.db), app.services.grouping()
    for _ in range(2):  # The first only loads the open stories.
        await grouping._step()
    await app.services.matcher.catch_up()
    await app.services.sender().send_once()
    assert receiver.alerts() == [("anna", QUAKE)]
    told = (await stream.read(app.db, cursor, 500)).entries
    assert len(told) == 25 and all(entry.story_id for entry in told)

    # An edit fires nothing, however long its entry has waited.
    await app.db.execute("UPDATE entries SET title = 'Terremoto', edited_at = now() WHERE id = 203")
    await matcher.sweep_firings(app.db)
    assert await app.db.value("SELECT entry_id FROM first_wordings") == 203
    await app.poll(3)
    assert all(entry["story_id"] for entry in await app.entries())
    for consumer in (profile.CONSUMER, matcher.CONSUMER):
        assert await changes.queued_for(app.db, consumer, await changes.present(app.db)) is None
