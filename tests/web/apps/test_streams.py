"""Listing items, and marking them."""

import feedparser
import pytest
from selectolax.lexbor import LexborHTMLParser
from yarl import URL

from tests.support.sites import item, rss
from tests.web.apps.client import API, LONG, READ, READING_LIST, STARRED, UNREAD, label
from youfeed.display import DAY, HOUR
from youfeed.reading import selections
from youfeed.web.apps import streams
from youfeed.web.apps.items import inert


async def test_streams_and_their_filters_select_what_the_reader_would(ada, site):
    first = await ada.follow(site, "/1", "a", "b", "c", a=label("Italia / Nord"))
    second = await ada.follow(site, "/2", "c", "d", "e", a=label("C++"))
    await ada.tag("ad", a=READ)
    await ada.tag("ab", a=STARRED)
    assert len(await ada.ids()) == 5
    for stream, fields, expected in (
        (READING_LIST, {"xt": READ}, "bce"),
        (READING_LIST, {"it": READ}, "ad"),
        (READING_LIST, {"it": "user/-/state/com.google/unread"}, "bce"),
        (READING_LIST, {"it": STARRED, "xt": READ}, "b"),
        (READING_LIST, {"xt": [READ, STARRED]}, "ce"),
        (READING_LIST, {"xt": first}, "de"),
        (READING_LIST, {"it": label("Italia")}, "abc"),
        ("user/1005/state/com.google/read", {}, "ad"),
        (READ, {"xt": READ}, ""),
        (UNREAD, {}, "bce"),
        (STARRED, {}, "ab"),
        (second, {"xt": READ}, "ce"),
        (f"feed/{site.url('/2')}", {}, "cde"),
        (label("Italia / Nord"), {}, "abc"),
        ("user/-/state/com.google/broadcast", {}, ""),
    ):
        assert await ada.titles(stream, **fields) == expected, (stream, fields)
        assert len(await ada.ids(stream, n=1, **fields)) == len(expected)
    for path, expected in (
        ("", 5),
        ("/user/-/label/C++", 3),
        ("/user%2F-%2Flabel%2FC%2B%2B", 3),
        ("/user%2F-%2Flabel%2FItalia+%2F+Nord", 3),
        ("/user/-/label/Italia%20%2F%20Nord", 3),
        ("/feed%2F1", 3),
    ):
        page = await ada.send("GET", URL(f"{API}/stream/contents{path}", encoded=True))
        assert len(page["items"]) == expected, path

    counts = (await ada.get("unread-count"))["unreadcounts"]
    assert len(counts) == 6
    for count in counts:
        assert count["count"] == len(await ada.ids(count["id"], xt=READ))
        arrivals = [int(one["timestampUsec"]) for one in (await ada.items(count["id"])).values()]
        assert count["newestItemTimestampUsec"] == str(max(arrivals))


async def test_a_muted_entry_does_not_reach_the_app(app, ada, site):
    await ada.follow(site, "/1", "calcio", "teatro")
    await selections.set_mutes(app.db, "ada", ["calcio"])
    assert await ada.titles() == "teatro"


async def test_pages_follow_on_while_entries_arrive_and_are_read(app, ada, site, monkeypatch):
    await ada.follow(site, "/1", *(item(str(n), age=HOUR + n) for n in range(30)))
    everything = await ada.ids()
    assert await ada.ids(r="o", n=7) == everything[::-1]
    assert list(await ada.items()) == [str(n) for n in range(20)]

    monkeypatch.setattr(streams, "MAX_IDS", 10)
    page = await ada.get("stream/items/ids", n=2_000_000, xt=READ)
    await ada.post("edit-tag", i=[one["id"] for one in page["itemRefs"]], a=READ)
    site["/1"] = rss(item("new", age=0))
    await app.poll(1)
    assert await ada.ids(xt=READ, c=page["continuation"]) == everything[10:]


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
async def test_times_go_by_arrival_so_a_late_entry_is_neither_missed_nor_swept(
    app, ada, site, per_second
):
    await ada.follow(site, "/1", "a")
    await app.let_pass(HOUR)
    last_sync = int(app.db.now().timestamp() - 60) * per_second
    site["/1"] = rss("a", item("late", age=10 * DAY))
    await app.poll(1)
    assert (await ada.titles(ot=last_sync), await ada.titles(nt=last_sync)) == ("late", "a")
    await ada.post("mark-all-as-read", s=READING_LIST, ts=last_sync)
    assert await ada.titles(xt=READ) == "late"


async def test_the_entries_of_a_feed_followed_since_the_last_sync_are_new_to_the_app(
    app, ada, site
):
    site["/known"] = rss("b", "c")
    await app.add(site.url("/known"), user="bea")
    await ada.follow(site, "/1", "a")
    await app.let_pass(HOUR)
    await app.add(site.url("/known"), user="ada")
    last_sync = int(app.db.now().timestamp() - 60)
    assert await ada.titles(ot=last_sync) == await ada.titles(ot=last_sync, xt=READ) == "bc"
    await app.let_pass(HOUR)
    assert await ada.titles(ot=last_sync) == ""


async def test_all_of_a_stream_is_marked_read_up_to_its_newest_item(ada, site):
    first = await ada.follow(site, "/1", "a")
    await ada.follow(site, "/2", "b", a=label("Sport"))
    await ada.follow(site, "/3", "c", "d")
    await ada.tag("c", a=STARRED)
    items = await ada.items()
    for fields, left in (
        ({"s": "user/-/state/com.google/like"}, "abcd"),
        ({"s": READ}, "abcd"),
        ({"s": first, "ts": items["a"]["timestampUsec"]}, "bcd"),
        ({"s": label("Sport"), "ts": items["b"]["crawlTimeMsec"] + "000"}, "cd"),
        ({"s": STARRED, "ts": items["a"]["timestampUsec"]}, "cd"),
        ({"s": STARRED, "ts": items["c"]["timestampUsec"]}, "d"),
        ({"s": READING_LIST, "ts": 0}, ""),
    ):
        assert await ada.post("mark-all-as-read", **fields) == "OK"
        assert await ada.titles(xt=READ) == left, fields


async def test_an_id_is_understood_in_each_spelling(ada, site):
    await ada.follow(site, "/1", *map(str, range(30)))
    spellings = ["26", "000000000000001a", f"{LONG}1a", f"{LONG}000000000000001A"]
    for spelling in spellings:
        [found] = (await ada.post("stream/items/contents", i=[spelling, "-5", "999"]))["items"]
        assert found["id"] == f"{LONG}000000000000001a"
    [found] = (await ada.post("stream/items/contents", i="0000000000000010"))["items"]
    assert found["id"] == f"{LONG}0000000000000010"


async def test_marks_are_the_readers_own_and_a_star_outlives_its_feed(app, ada, site):
    stream = await ada.follow(site, "/1", "a")
    for fields, marks in (
        ({"a": [READ, STARRED], "r": UNREAD}, (True, True)),
        ({"a": [UNREAD, "user/-/state/com.google/tracking-kept-unread"]}, (False, True)),
        ({"r": [UNREAD, STARRED]}, (True, False)),
        ({"r": READ, "a": [STARRED, label("Later")]}, (False, True)),
    ):
        await ada.tag("a", **fields)
        [entry] = (await (await app.http.get("/v1/users/ada/entries")).json())["entries"]
        categories = (await ada.items())["a"]["categories"]
        assert (entry["read"], entry["saved"]) == marks
        assert (READ in categories, STARRED in categories) == marks
    await ada.post("subscription/edit", ac="unsubscribe", s=stream)
    assert await ada.titles() == ""
    assert (await ada.items(STARRED))["a"]["origin"]["title"] == "giornale.example"


async def test_pictures_are_given_over_https_only(app, serve, ada, site):
    await ada.follow(site, "/1", "a")
    await app.db.execute("UPDATE entries SET image_url = 'http://foto.example/a.jpg'")
    await app.db.execute("UPDATE feeds SET icon_url = 'http://foto.example/icon.png'")
    ada.app = await serve(allow_networks="")
    assert 'src="https://foto.example/a.jpg"' in (await ada.items())["a"]["summary"]["content"]
    assert "http://foto" not in await ada.get("/reader/atom")
    [listed] = (await ada.get("subscription/list"))["subscriptions"]
    assert listed["iconUrl"] == "https://foto.example/icon.png"


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("AT&T: 1 < 2 & più, R&D", "AT&T: 1 < 2 & più, R&D"),
        ("Il tag <b> e <img src=x", "Il tag ＜b> e ＜img src=x"),
        ("1 < 2 > 0", "1 ＜ 2 > 0"),
        ("&amp; &#60; Paste&copy", "＆amp; ＆#60; Paste＆copy"),
    ],
)
def test_a_title_reads_the_same_as_text_and_as_html(title, shown):
    assert inert(title) == shown == LexborHTMLParser(shown).body.text()


async def test_thousands_of_items_are_fetched_and_marked_in_one_call(ada, site):
    for feed in "abc":
        await ada.follow(site, f"/{feed}", *(f"{feed}{n}" for n in range(400)))
    every = [f"{LONG}{int(short):016x}" for short in await ada.ids(n=10_000)]
    assert len((await ada.post("stream/items/contents", i=every))["items"]) == 1200
    await ada.post("edit-tag", i=every, a=READ)
    assert await ada.ids(xt=READ) == []


async def test_an_item_has_its_excerpt_picture_and_link_and_text_stays_text(app, ada, site):
    files = '<enclosure url="https://giornale.example/a.jpg" type="image/jpeg"/>'
    files += '<enclosure url="https://giornale.example/a.mp3" type="audio/mpeg" length="9"/>'
    bare = item("bare", link="")
    stream = await ada.follow(site, "/1", item("a", extra=files), bare, a=label("read"), t="<b>")
    text, link = "1 < 2 & <script>alert(1)</script> ]]>", "https://giornale.example/?a='&b=\"><i>"
    await app.db.execute(
        "UPDATE entries SET (title, summary, author, url) = ($1, $1, $1 || $3, $2) WHERE id = 2",
        *(text, link, "\x01\uffff"),
    )
    in_json = (await ada.items(stream))["＜".join(text.split("<"))]
    assert in_json["origin"]["streamId"] == stream and label("read") in in_json["categories"]
    assert in_json["enclosure"] == [
        {"href": "https://giornale.example/a.mp3", "type": "audio/mpeg", "length": 9}
    ]
    atom = feedparser.parse(await ada.get(f"/reader/atom/{stream}", n=1), sanitize_html=False)
    [in_atom] = atom.entries
    assert not atom.bozo and (atom.feed.title, in_atom.title) == ("<b>", text)
    assert (in_atom.id, in_atom.link) == (in_json["id"], in_json["canonical"][0]["href"])
    assert [tag.label for tag in in_atom.tags if tag.scheme] == ["reading-list", "fresh"]
    for content in (in_json["summary"]["content"], in_atom.content[0].value):
        page = LexborHTMLParser(content)
        assert [node.tag for node in page.css("body *")] == ["p", "img", "p", "p", "a"]
        assert page.css("p")[1].text() == text
        assert page.css_first("a").attributes == {"href": link}
        assert page.css_first("img").attributes["src"] == "https://giornale.example/a.jpg"
    rest = await ada.get(f"/reader/atom/{stream}", c=atom.feed.gr_continuation)
    assert [entry.title for entry in feedparser.parse(rest).entries] == ["bare"]
