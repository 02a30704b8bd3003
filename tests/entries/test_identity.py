"""What is stored of a feed over time: no entry lost, and none twice."""

import json
from pathlib import Path

import pytest

from tests.support.sites import Reply, conditional, item, rss
from youfeed.admin import housekeeping
from youfeed.display import to_json
from youfeed.entries import changes
from youfeed.feeds import readings, stream
from youfeed.reading import subscriptions

CASES = sorted((Path(__file__).parents[1] / "parsing" / "cases").glob("*/case.json"))
HOME = "https://giornale.example/"
TEXT = "Il consiglio comunale ha approvato il bilancio a notte fonda."
DAY = 86400


async def poll_through(app, site, *documents):
    for number, items in enumerate(documents):
        site["/feed.xml"] = rss(*items)
        await (app.poll() if number else app.add(site.url()))
    return await app.titles()


@pytest.mark.slow
async def test_the_sample_faults_give_their_entries(app, site):
    assert len(CASES) >= 40
    for path in CASES:
        base = site.url("", f"{path.parent.name}.test")
        case = json.loads(path.read_text().replace("{base}", base))
        for body in sorted(path.parent.glob("body*")):
            headers = {"Content-Type": case["content_type"]}
            site["/news/feed.xml"] = Reply(body.read_bytes(), headers=headers)
            feed_id = await app.add(f"{base}/news/feed.xml")
            await app.poll(feed_id)
        stored = json.loads(to_json(await app.entries(feed_id=feed_id)))
        assert len(stored) == len(case["entries"]), path
        for entry in case["entries"]:
            # A date that has yet to come is stored as the time of first sight.
            if entry.get("published_at", "") > stored[0]["first_seen_at"]:
                del entry["published_at"]
            assert any(entry.items() <= other.items() for other in stored), (path, entry)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (item("a"), item("a", guid="other")),
        (item("a"), item("a", link=f"{HOME}new-slug")),
        (item("a", guid=""), item("a", guid="", title="Edited")),
        (item("a"), item("a", guid="other", title="Edited")),
        (
            item("a", guid="http://www.giornale.example/a?utm_source=1", link=""),
            item("a", guid=f"{HOME}a/?utm_source=2&fbclid=3", link="", title="Edited"),
        ),
        (item("a", guid="", link=""), item("a", guid="", link="", age=10)),
        (item("a", guid="", link="", text=TEXT), item("b", guid="", link="", text=TEXT)),
        (item("a", guid=f"{HOME}a", text=TEXT), item("b", guid=f"{HOME}b", text=TEXT)),
    ],
    ids=lambda _: "",
)
async def test_an_edited_entry_stays_one_entry(app, site, before, after):
    other = item("other", age=9000)
    assert len(await poll_through(app, site, [before, other], [after, other])) == 2
    assert [entry["id"] for entry in await app.entries()] == [2, 1]


@pytest.mark.parametrize(
    "entry",
    [
        lambda name: item(name, guid="0"),
        lambda name: item(name, link=HOME),
        lambda name: item(name, link=HOME, guid=""),
        lambda name: item(name, link=HOME, guid=HOME),
        lambda name: item(name, link="", guid="", age=None),
        lambda name: item(name, text=TEXT),
    ],
)
async def test_different_entries_are_all_kept_whatever_they_share(app, site, entry):
    documents = [[entry(name) for name in names] for names in ("ba", "cb", "d", "e", "ea")]
    assert await poll_through(app, site, *documents) == list("abcde")


UUID = "7be2d0c4-51aa-4e3b-9c60-2f8d41a7e915"
HEADLINE = "Giovedì rubinetti a secco in centro"


def told(path, title, text=None, age=DAY + 60, guid=None):
    return item("a", link=HOME + path, guid=guid or HOME + path, title=title, text=text, age=age)


@pytest.mark.parametrize(
    ("before", "after", "entries"),
    [
        # A slug is rewritten around an id, which a day later may be another article's.
        (told(f"uno_{UUID}.html", "Uno", "a"), told(f"due_{UUID}.html", "Due", "b"), 1),
        (told(f"uno_{UUID}.html", "Uno", "a"), told(f"due_{UUID}.html", "Due", "a", 0), 1),
        (told(f"uno_{UUID}.html", "Uno", "a"), told(f"due_{UUID}.html", "Due", "b", 0), 2),
        (told("uno", "Uno", "a", guid=UUID), told("due", "Due", "b", 0, guid=UUID), 2),
        (told("uno-88123/", "Uno", "a"), told("due-88123/", "Due", "b"), 1),
        (told("881-uno", "Uno", "a"), told("881-due", "Due", "a", DAY), 1),
        (told("uno/8812345/", "Uno"), told("due/8812345/", "Due"), 1),
        (told("uno-881", "Uno", "a"), told("due-882", "Due", "b"), 2),
        (told("bilancio-2026", "Uno", "a"), told("sanremo-2026", "Due", "b"), 2),
        (told("123/uno", "Uno", "a"), told("123/due", "Due", "b", DAY), 2),
        # A story develops on its link, while a bulletin has one issue after another there.
        (told("live", "Uno", "a", guid="x#0"), told("live", "Due", "b", DAY, "x#1"), 1),
        (told("live", "Uno", "a", guid="x#0"), told("live", "Due", "b", 0, "x#1"), 2),
        (told("rogo-88123", "Uno", "a", guid="x"), told("rogo-88123", "Due", "b", DAY, "y"), 1),
        (told("gr1", "Uno", "a", guid="x"), told("gr1", "Due", "b", DAY, "y"), 2),
        # An aggregator issues a headline again.
        (told("hTwq", HEADLINE), told("YbnV", HEADLINE, age=DAY - 5 * 3600), 1),
        (told("hTwq", HEADLINE), told("YbnV", HEADLINE, age=0), 2),
        (told("hTwq", "Meteo"), told("YbnV", "Meteo", age=DAY), 2),
        (told("ore-9", HEADLINE), told("ore-10", HEADLINE, age=DAY), 2),
    ],
    ids=lambda _: "",
)
async def test_a_rewritten_article_is_told_from_the_next_one(app, site, before, after, entries):
    other = item("other", age=9000)
    assert len(await poll_through(app, site, [before, other], [after, other])) == 1 + entries


async def test_a_line_that_turns_out_to_be_the_sites_goes_without_an_edit(app, site):
    def signed(name, more="", comments=0):
        text, extra = f"Testo {name}. {more}Seguici sui social.", f"<comments>{comments}</comments>"
        return item(name, text=text, extra=extra)

    first = [signed("a"), signed("b", "Era falso. ")]
    await poll_through(app, site, first, [signed(name, comments=1) for name in "abcd"])
    rows = await app.db.fetch("SELECT summary, edited_at IS NOT NULL FROM entries ORDER BY title")
    assert list(map(tuple, rows)) == [(f"Testo {name}.", name == "b") for name in "abcd"]


async def test_entries_numbered_by_position_are_all_kept(app, site):
    documents = [[item(name, guid=str(n)) for n, name in enumerate(ns)] for ns in ("ba", "cb")]
    assert await poll_through(app, site, *documents) == list("abc")


async def test_an_entry_listed_twice_is_stored_once(app, site):
    twice = [item("a"), item("a", extra="<category>x</category>"), item("a", guid="again")]
    assert await poll_through(app, site, twice, [*twice, "b"]) == ["a", "b"]


async def test_a_daily_column_under_one_title_is_kept_each_day(app, site):
    days = [item("Meteo", link=HOME, guid="", age=n * DAY, text=f"Giorno {n}") for n in (1, 2, 3)]
    assert await poll_through(app, site, days[1:], days[:2]) == ["Meteo"] * 3


async def test_an_unchanged_body_is_not_parsed_and_an_unchanged_entry_not_written(
    app, site, monkeypatch
):
    async def versions():
        return dict(await app.db.fetch("SELECT title, xmin::text FROM entries"))

    await poll_through(app, site, ["a", "b", "c"])
    before = await versions()
    site["/feed.xml"] = rss("a", item("b", extra="<comments>9</comments>"), item("c", title="C!"))
    assert await app.poll() == ["updated"]
    after = await versions()
    assert (after["a"], after["b"], sorted(after)) == (before["a"], before["b"], ["C!", "a", "b"])
    monkeypatch.setattr(readings, "read_feed", None)
    assert await app.poll() == ["unchanged"]


async def test_no_entry_is_published_later_than_it_was_first_seen(app, site):
    await poll_through(app, site, [item("a", age=-DAY), item("b", age=None)])
    entries = await app.entries()
    assert [entry["title"] for entry in entries] == ["a", "b"]
    assert all(entry["published_at"] == entry["first_seen_at"] for entry in entries)


async def test_retention_removes_only_what_left_its_feed_long_ago(app, site):
    await poll_through(app, site, ["a", "b", "c"], ["a"])
    await app.watch_for(89 * DAY)
    site["/feed.xml"] = conditional(rss("a", "b"))
    for _ in range(3):
        await app.poll()
        await app.watch_for(100 * DAY)
    site["/feed.xml"] = rss("d", "a", "b")
    await app.poll()
    assert {e["title"]: e["id"] for e in await app.entries()} == {"a": 3, "b": 2, "d": 4}
    assert (await stream.read(app.db, changes.Cursor(), 100)).deleted == [1]


async def test_a_cut_off_document_starts_no_retention(app, site):
    await poll_through(app, site, ["a", "b"])
    site["/feed.xml"] = rss("a", "b")[:-40]
    for _ in range(2):
        await app.poll()
        await app.watch_for(100 * DAY)
    assert await app.titles() == ["a", "b"]


@pytest.mark.parametrize("answer", [conditional(rss("a")), rss("a", "d")], ids=["304", "news"])
async def test_time_off_or_out_of_reach_does_not_count_towards_retention(app, site, answer):
    await poll_through(app, site, ["a", "b", "c"], ["a"])
    site["/feed.xml"] = answer if callable(answer) else rss("a")
    await app.poll()
    await app.watch_for(60 * DAY)
    await app.let_pass(100 * DAY)
    await housekeeping.expire(app.db, 90 * DAY)
    site["/feed.xml"] = Reply(status=500)
    await app.poll()
    await app.let_pass(100 * DAY)
    site["/feed.xml"] = answer
    await app.poll()
    await app.watch_for(29 * DAY)
    site["/feed.xml"] = rss("a", "b")
    await app.poll()
    assert {("b", 2), ("c", 1)} <= {(e["title"], e["id"]) for e in await app.entries()}
    await app.watch_for(2 * DAY)
    await app.poll()
    assert {"b", "c"} & set(await app.titles()) == {"b"}


@pytest.mark.parametrize("is_gone", [True, False], ids=["gone", "unfollowed"])
async def test_retention_goes_by_the_clock_for_a_feed_that_is_not_polled(app, site, is_gone):
    await poll_through(app, site, ["a", "b"], ["a"])
    site["/feed.xml"] = Reply(status=410)
    await (app.poll() if is_gone else subscriptions.unfollow(app.db, "admin", 1))
    await app.let_pass(91 * DAY)
    await app.poll()
    assert await app.db.value("SELECT array_agg(title) FROM entries") is None


@pytest.mark.slow
async def test_a_podcast_of_5000_items_is_ordinary_input(app, site):
    episodes = [item(f"e{n}", age=n * 600, text="parole " * 270) for n in range(5000)]
    assert len(rss(*episodes)) > 10**7
    assert len(await poll_through(app, site, episodes, ["new", *episodes])) == 5001


async def test_an_excerpt_length_of_0_keeps_titles_and_links_only(make_app, site):
    app = await make_app(excerpt_length=0)
    await poll_through(app, site, [item("a", text=TEXT, extra="<author>Ada</author>")])
    [entry] = await app.entries()
    assert (entry["url"], entry["summary"], entry["author"]) == (f"{HOME}a", None, None)
