from tests.support.sites import item, rss
from youfeed.display import DAY
from youfeed.entries.entry import Enclosure

SOUND = "https://giornale.example/a.mp3"
DETAILS = (
    "<category>Cronaca, nera</category><category>Città</category>"
    f'<enclosure url="{SOUND}" type="audio/mpeg" length="12"/>'
)


async def by_title(app, field):
    return {entry["title"]: entry[field] for entry in await app.entries()}


async def test_a_feed_and_its_entries_have_their_details(app, site):
    channel = "<description>Le &lt;b&gt;notizie&lt;/b&gt;</description><language>it-it</language>"
    site["/feed.xml"] = rss(item("a", extra=DETAILS), "b", channel=channel)
    feed = await app.feed(await app.add(site.url()))
    assert (feed["description"], feed["language"].lower()) == ("Le notizie", "it-it")
    assert await by_title(app, "categories") == {"a": ("Cronaca, nera", "Città"), "b": ()}
    assert await by_title(app, "enclosures") == {
        "a": (Enclosure(SOUND, "audio/mpeg", 12),),
        "b": (),
    }


async def test_backlog_is_the_first_read_and_what_was_two_days_old(app, site):
    site["/feed.xml"] = rss("first")
    await app.add(site.url())
    site["/feed.xml"] = rss("new", item("undated", age=None), item("old", age=2 * DAY), "first")
    await app.poll()
    assert await by_title(app, "backlog") == {
        "first": True,
        "new": False,
        "undated": False,
        "old": True,
    }


async def test_only_what_readers_can_see_is_an_edit(app, site):
    site["/feed.xml"] = rss("retitled", "filed", "commented", "same")
    await app.add(site.url())
    site["/feed.xml"] = rss(
        item("retitled", title="Retitled"),
        item("filed", extra=DETAILS),
        item("commented", extra="<comments>https://giornale.example/c</comments>"),
        "same",
    )
    await app.poll()
    edited = {title for title, at in (await by_title(app, "edited_at")).items() if at}
    assert edited == {"Retitled", "filed"}
