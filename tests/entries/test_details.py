import pytest

from tests.support.sites import item, rss
from youfeed import changes
from youfeed.entries.types import Enclosure
from youfeed.feeds import stream
from youfeed.units import DAY

SOUND = "https://giornale.example/a.mp3"
DETAILS = (
    "<category>Cronaca, nera</category><category>Città</category>"
    f'<enclosure url="{SOUND}" type="audio/mpeg" length="12"/>'
)


async def by_title(app, field):
    return {entry["title"]: entry[field] for entry in await app.entries()}


async def as_the_first_release_stored_it(app):
    """Without details, and with a footer that today's cleaning leaves out."""
    await app.db.execute(
        """
        UPDATE entries SET details_key = NULL, backlog = NULL, categories = NULL, enclosures = NULL,
            summary = summary || ' Leggi tutto', content_key = 1, text_key = 2;
        UPDATE poll_states SET body_hash = NULL
        """
    )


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


@pytest.mark.parametrize("noise", ["", "<views>2</views>"], ids=["same item", "other markup"])
async def test_entries_from_before_the_details_fill_in_without_an_edit(app, site, noise):
    site["/feed.xml"] = rss(item("a", text="Il testo.", extra=DETAILS))
    await app.add(site.url())
    await as_the_first_release_stored_it(app)
    cursor = await changes.present(app.db)
    for extra in (noise, "<views>3</views>"):
        site["/feed.xml"] = rss(item("a", text="Il testo.", extra=DETAILS + extra))
        await app.poll()
        [entry] = await app.entries()
        assert (entry["id"], entry["edited_at"], len(entry["enclosures"])) == (1, None, 1)
        assert entry["categories"] == ("Cronaca, nera", "Città")
    assert not await stream.read(app.db, cursor, 10)


async def test_entries_from_before_the_details_learn_if_they_were_backlog(app, site):
    site["/feed.xml"] = rss("first")
    await app.add(site.url())
    site["/feed.xml"] = rss("new", item("old", age=3 * DAY), "first")
    await app.poll()
    await as_the_first_release_stored_it(app)
    await app.poll()
    assert await by_title(app, "backlog") == {"first": True, "new": False, "old": True}


@pytest.mark.parametrize("edit", [{"title": "Altro"}, {"text": "Tutta un'altra cosa."}], ids=str)
async def test_a_real_edit_of_an_entry_from_before_the_details_counts(app, site, edit):
    site["/feed.xml"] = rss(item("a", text="Il testo."))
    await app.add(site.url())
    await as_the_first_release_stored_it(app)
    site["/feed.xml"] = rss(item("a", **{"text": "Il testo."} | edit))
    await app.poll()
    assert [bool(entry["edited_at"]) for entry in await app.entries()] == [True]
