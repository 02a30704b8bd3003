import asyncio

import pytest

from tests.support.sites import conditional, item, rss
from youfeed.admin import actions
from youfeed.entries import changes, storing
from youfeed.errors import NotFound
from youfeed.feeds import stream
from youfeed.parsing.links import page

ARTICLE = "https://giornale.example/città/a?id=1&p=2"
SPELLINGS = [
    "http://www.giornale.example/città/a/?id=1&p=2",
    "HTTPS://GIORNALE.example:443/citt%C3%A0/%61?p=2&utm_source=x&id=1#commenti",
    "https://m.giornale.example./x/../città/a/amp/?id=1&p=2&amp",
]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        *((ARTICLE, spelling, True) for spelling in SPELLINGS),
        ("https://www.a.example/b/index.html", "http://amp.a.example/b/#top", True),
        ("https://città.example/a", "https://xn--citt-3na.example/a", True),
        (ARTICLE, "https://giornale.example/città/a?id=2&p=2", False),
        ("https://a.example/Ab", "https://a.example/ab", False),
        ("https://a.example/a", "https://a.example/a/b", False),
        ("https://a.example/#!/1", "https://a.example/#!/2", False),
    ],
)
def test_an_article_is_known_in_any_spelling(first, second, is_same):
    assert (page(first) == page(second)) is is_same


async def test_a_takedown_deletes_every_copy_and_tells_the_change_stream(app, site):
    for number, link in enumerate(SPELLINGS):
        site[f"/{number}"] = rss(item("a", link=link), "b")
        await app.add(site.url(f"/{number}"))
    ids = sorted(entry["id"] for entry in await app.entries() if entry["title"] == "a")
    cursor = await changes.present(app.db)
    done = await actions.take_down(app.db, ARTICLE.removeprefix("https://"))
    assert (done.deleted_entries, await app.titles()) == (3, ["b"] * 3)
    assert (await stream.read(app.db, cursor, 10)).deleted == ids


async def test_it_stays_out_while_feeds_list_it_even_under_a_new_link(app, site):
    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    await actions.take_down(app.db, "giornale.example/a")
    site["/feed.xml"] = rss("b", item("a", text="Edited"))
    site["/other"] = rss("a", "c")
    await app.add(site.url("/other"))
    await app.poll()
    site["/feed.xml"] = rss("b", item("a", link="https://giornale.example/renamed"))
    await app.poll()
    assert await app.titles() == ["b", "c"]
    assert await app.db.value("SELECT sum(new_entries) FROM polls") == 3


async def test_the_next_article_under_the_same_guid_comes_in(app, site):
    site["/feed.xml"] = rss(item("a", guid="first", age=900))
    await app.add(site.url())
    await actions.take_down(app.db, "giornale.example/a")
    site["/feed.xml"] = rss(item("b", guid="first", age=60))
    await app.poll()
    assert await app.titles() == ["b"]


async def test_a_takedown_between_a_poll_s_comparison_and_its_commit_holds(app, site, monkeypatch):
    write = storing.write

    async def overtaken(*arguments):
        await actions.take_down(app.db, "giornale.example/a")
        await write(*arguments)

    monkeypatch.setattr(storing, "write", overtaken)
    site["/feed.xml"] = rss("a", "b")
    await app.add(site.url())
    assert await app.titles() == ["b"]


async def test_undoing_brings_it_back_from_feeds_that_have_not_changed(app, site):
    site["*"] = conditional(rss("a"))
    await app.add(site.url("/before"))
    await actions.take_down(app.db, "giornale.example/a")
    await app.add(site.url("/after"))
    assert (await actions.undo_takedown(app.db, "http://www.giornale.example/a/")).feeds == 2
    await app.poll()
    assert await app.titles() == ["a", "a"]
    with pytest.raises(NotFound):
        await actions.undo_takedown(app.db, "giornale.example/a")


def test_the_command_takes_down_lists_and_undoes(youfeed):
    url = "https://giornale.example/a"
    assert youfeed.json("takedown", url) == {"url": url, "deleted_entries": 0}
    assert url in youfeed("takedown").stdout
    assert youfeed.json("takedown", url, "--undo") == {"url": url, "feeds": 0}


async def test_the_commands_warn_when_they_match_nothing(app, site, youfeed):
    site["/feed.xml"] = rss(item("a", link="https://giornale.example/rogo?rss", title="Il rogo"))
    await app.add(site.url())
    taken = await asyncio.to_thread(youfeed, "takedown", "giornale.example/rogo")
    blocked = await asyncio.to_thread(youfeed, "block", "giornali.example")
    for answer in (taken, blocked):
        assert answer.stdout == "" and answer.stderr.startswith("Warning")
    assert "Did you mean https://giornale.example/rogo?rss (Il rogo)?" in taken.stderr
