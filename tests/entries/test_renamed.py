"""Entries whose guid and link change, and different articles that share one."""

import json
from pathlib import Path

import pytest

from tests.support.sites import item, rss

HOME = "https://giornale.example/"
TEXT = "Il consiglio ha approvato il bilancio."
OTHER_TEXT = "La giunta incontra i comitati."
HOUR, DAY = 3600, 86400
# Each item with "{poll}" as 1, and the columns that commit 004b871 computed for it.
RELEASED = json.loads((Path(__file__).parent / "released_rows.json").read_text("utf-8"))


@pytest.fixture
def ids_after(app, site):
    async def poll_through(*documents):
        for number, items in enumerate(documents):
            site["/feed.xml"] = rss(*items)
            await (app.poll() if number else app.add(site.url()))
        return sorted(entry["id"] for entry in await app.entries())

    return poll_through


def at(address, title="Bilancio", **fields):
    """An item whose guid is its link."""
    link = address if "://" in address else HOME + address
    return item(title, link=link, guid=link, **fields)


def unlinked(guid, title="Bilancio", **fields):
    return item(title, link="", guid=guid, **fields)


def column(guid, title="Oroscopo", **fields):
    return item(title, link=f"{HOME}oroscopo", guid=guid, **fields)


def on_the_day(written):
    return written.replace("</item>", "<pubDate>2026-03-04</pubDate></item>")


SAME = {
    "a token": (at("r/x1", text=TEXT), at("r/y2", text=TEXT)),
    "a token, no date": (at("r/x1", text=TEXT, age=None), at("r/y2", text=TEXT, age=None)),
    "another host, only a title": (at("a", age=None), at("https://m.g.example/a", age=None)),
    "another host and title": (at("a"), at("https://m.g.example/a", "Bilancio, sì")),
    "slug and text corrected": (
        at("via-libera-al-bilnacio", text=TEXT),
        at("via-libera-al-bilancio", text=OTHER_TEXT),
    ),
    "slug and title corrected": (
        at("via-libera-al-bilnacio", "Bilnacio", text=TEXT),
        at("via-libera-al-bilancio", text=TEXT),
    ),
    "no link": (unlinked("1"), unlinked("2")),
    "no link, only a title": (unlinked("1", age=None), unlinked("2", age=None)),
    "no link, edited": (unlinked("1", text=TEXT), unlinked("2", text=OTHER_TEXT)),
    "no link, dated by the fetch": (unlinked("1", text=TEXT), unlinked("2", text=TEXT, age=0)),
    "rewritten under its guid": (
        column("1", text=TEXT, age=2 * DAY),
        column("1", "Stelle", text=OTHER_TEXT),
    ),
    "rewritten within hours, no guid": (
        column("", text=TEXT, age=5 * HOUR),
        column("", "Stelle", text=OTHER_TEXT),
    ),
    "rewritten under its date": (column("1", text=TEXT), column("2", "Stelle", text=OTHER_TEXT)),
    "a new guid, title and time": (column("1", text=TEXT), column("2", "Stelle", text=TEXT, age=0)),
}
DIFFERENT = {
    "one title, two days": (at("a", text=TEXT, age=DAY), at("b", text=TEXT)),
    "one title and text, two hours": (at("a", text=TEXT), at("b", text=TEXT, age=0)),
    "one title and date, two texts": (at("avviso-12", text=TEXT), at("avviso-13", text=OTHER_TEXT)),
    "one title and day": (on_the_day(at("n/1", age=None)), on_the_day(at("n/2", age=None))),
    "one title, nothing else": (at("a", age=None), at("b", age=None)),
    "one date, similar slugs": (at("risultati-serie-a", "A"), at("risultati-serie-b", "B")),
    "no link, two days": (unlinked("1", text=TEXT, age=DAY), unlinked("2", text=TEXT)),
    "no link, two times": (unlinked("1", "Gol!"), unlinked("2", "Gol!", age=0)),
    "no link, two texts": (
        unlinked("1", text=TEXT, age=None),
        unlinked("2", text=OTHER_TEXT, age=None),
    ),
    "a column under one title": (column("1", text=TEXT, age=DAY), column("2", text=OTHER_TEXT)),
    "a column with no text": (column("1", "Lunedì", age=DAY), column("2", "Martedì")),
    "a column with no guid": (
        column("", "Lunedì", text=TEXT, age=DAY),
        column("", "Martedì", text=OTHER_TEXT),
    ),
    "a bulletin every hour": (
        column("1", "Ore 9", text=TEXT),
        column("2", "Ore 10", text=OTHER_TEXT, age=0),
    ),
}


async def follow_each(app, site, documents):
    """A feed for each name, all in one database. Returns their ids by name."""
    serve(site, documents)
    return {name: await app.add(site.url(f"/{n}.xml")) for n, name in enumerate(documents)}


def serve(site, documents):
    for number, document in enumerate(documents.values()):
        site[f"/{number}.xml"] = document


async def ids_by_name(app, feeds):
    entries = await app.entries()
    return {name: {e["id"] for e in entries if e["feed_id"] == feeds[name]} for name in feeds}


@pytest.mark.slow
async def test_one_article_keeps_its_entry(app, site):
    feeds = await follow_each(app, site, {name: rss(SAME[name][0]) for name in SAME})
    first = await ids_by_name(app, feeds)
    for version in (1, 0):
        serve(site, {name: rss(SAME[name][version]) for name in SAME})
        assert set(await app.poll()) == {"updated", "unchanged"}  # A new guid alone is no news.
        assert await ids_by_name(app, feeds) == first


@pytest.mark.slow
async def test_two_articles_get_an_entry_each(app, site):
    feeds = await follow_each(app, site, {name: rss(pair[0]) for name, pair in DIFFERENT.items()})
    for start in (1, 0):
        serve(site, {name: rss(*pair[start:]) for name, pair in DIFFERENT.items()})
        await app.poll()
        ids = await ids_by_name(app, feeds)
        assert {name: len(ids[name]) for name in ids} == dict.fromkeys(DIFFERENT, 2)


@pytest.mark.parametrize("age", [lambda poll: None, lambda poll: HOUR - 900 * poll])
async def test_titles_are_enough_when_a_whole_feed_rotates_its_links(ids_after, age):
    polls = [[at(f"r/{n}{name}", name, age=age(n)) for name in "abc"] for n in range(3)]
    assert await ids_after(*polls) == [1, 2, 3]


async def test_columns_that_all_come_out_again_each_day_are_kept(ids_after):
    days = [[at(f"{n}/{name}", name, text=TEXT, age=n * DAY) for name in "abc"] for n in (2, 1)]
    assert len(await ids_after(*days)) == 6


async def test_two_articles_with_one_title_and_date_keep_their_entries_as_links_rotate(ids_after):
    polls = [[at(f"r/{n}a", text=TEXT), at(f"r/{n}b", text=OTHER_TEXT)] for n in range(3)]
    assert await ids_after(*polls) == [1, 2]


async def test_an_entry_that_returns_under_a_new_token_is_the_same(ids_after):
    assert await ids_after([at("r/x", text=TEXT)], ["b"], [at("r/y", text=TEXT)]) == [1, 2]


async def test_a_new_guid_says_nothing_in_a_feed_that_renews_them_all(ids_after):
    before = [column("1", text=TEXT), item("b", guid="2")]
    after = [column("3", "Stelle", text=OTHER_TEXT, age=0), item("b", guid="4")]
    assert await ids_after(before, after) == [1, 2]


async def test_a_link_that_led_to_two_articles_folds_neither_with_another_feeds(
    app, site, ids_after
):
    site["/other.xml"] = rss(column("0", "Domenica", age=2 * DAY))
    await app.add(site.url("/other.xml"))
    await ids_after([column("1", "Lunedì", age=DAY)], [column("2", "Martedì")])
    assert "Martedì" in await app.titles(user="admin", fold=True)


async def test_entries_that_the_release_stored_keep_their_ids(app, site):
    def documents(poll):
        frame = "<rss><channel><title>Eco</title><item>{}</item></channel></rss>"
        return {n: frame.format(case["item"].format(poll=poll)) for n, case in RELEASED.items()}

    feeds = await follow_each(app, site, documents(1))
    first = await ids_by_name(app, feeds)
    for name, case in RELEASED.items():
        row = case["row"]
        columns = ", ".join(f"{key} = ${number}" for number, key in enumerate(row, 2))
        statement = f"UPDATE entries SET {columns} WHERE fingerprint = $1 RETURNING id"
        assert await app.db.fetch(statement, row["fingerprint"], *row.values()), name
    serve(site, documents(2))
    assert set(await app.poll()) == {"updated", "unchanged"}
    assert await ids_by_name(app, feeds) == first
    rows = await app.db.fetch("SELECT feed_id FROM entries WHERE edited_at IS NULL")
    # In these, an excerpt that is cleaned better is all that changes.
    assert {name for name, feed_id in feeds.items() if (feed_id,) in map(tuple, rows)} == {
        "no link, a fresh guid, and a footer in the stored excerpt",
        "no guid, link or date, and a read-more line",
        "an excerpt that was only the title",
    }


async def test_doubles_that_are_stored_already_do_not_bring_more(app, ids_after):
    await ids_after([at("r/x", text=TEXT)], ["b"], ["c"])
    await app.db.execute(
        """
        UPDATE entries SET (title_key, text_key) =
            (SELECT title_key, text_key FROM entries WHERE id = 1)
        """
    )
    assert await ids_after([at("r/y", text=TEXT)], [at("r/z", text=TEXT)]) == [1, 2, 3]
