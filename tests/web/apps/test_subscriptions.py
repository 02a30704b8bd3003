"""Following, naming and filing feeds from an app."""

import threading

from tests.support.app import eventually
from tests.support.sites import alternate, html, rss
from tests.web.apps.client import READ, STARRED, label, sign_in
from youfeed.alerts import alerts
from youfeed.reading import marks
from youfeed.reading.subscriptions import subscriptions as subscriptions_of
from youfeed.web.apps import subscriptions

EDIT = "subscription/edit"


async def test_quickadd_finds_a_sites_feed_or_says_why_not(ada, site):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    for _ in range(2):
        added = await ada.post("subscription/quickadd", quickadd=site.url("/"))
        assert (added["numResults"], added["streamId"]) == (1, "feed/1")
    [listed] = (await ada.get("subscription/list"))["subscriptions"]
    assert (listed["title"], listed["url"]) == ("Giornale", site.url())
    assert await ada.titles() == "a"
    refused = await ada.post("subscription/quickadd", quickadd="ftp://giornale.example/")
    assert refused["numResults"] == 0 and "only http" in refused["error"]


async def test_feeds_are_followed_named_filed_and_left(app, ada, site):
    site["/1"], site["/2"] = rss("a"), rss("b")
    first, second = (f"feed/{site.url(path)}" for path in ("/1", "/2"))
    await ada.post(EDIT, ac="subscribe", s=first, t="Il mio", a=label("Italia"))
    await ada.post(EDIT, ac="subscribe", s=second, t="Giornale")
    assert [own.custom_title for own in await subscriptions_of(app.db, "ada")] == [
        "Il mio",
        None,
    ]
    for fields, after in (
        ({"a": label("Sport")}, ("Il mio", ["Sport"])),
        ({"a": [label("Italia"), label("Sport")]}, ("Il mio", ["Italia", "Sport"])),
        ({"r": label("Italia"), "a": label("A & B / 1")}, ("Il mio", ["Sport", "A & B / 1"])),
        ({"t": "Città", "r": label("Sport")}, ("Città", ["A & B / 1"])),
    ):
        assert await ada.post(EDIT, ac="edit", s="feed/1", **fields) == "OK"
        assert await ada.subscriptions() == {"feed/1": after, "feed/2": ("Giornale", [])}

    await ada.post("rename-tag", s=label("A & B / 1"), dest=label("Nord / Est"))
    tags = (await ada.get("tag/list"))["tags"]
    assert [tag["id"] for tag in tags] == ["user/-/state/com.google/starred", label("Nord / Est")]
    await ada.post("disable-tag", s=[label("Gone"), label("Nord / Est")])
    assert (await ada.subscriptions())["feed/1"] == ("Città", [])
    await ada.post(EDIT, ac="unsubscribe", s=["feed/1", second])
    assert await ada.subscriptions() == {}


async def test_an_exported_list_is_imported_with_its_titles_and_folders(app, ada, site):
    await ada.follow(site, "/1?a=1&b=2+3", "a", t="A & B", a=label("Italia / Nord"))
    bea = await sign_in(app, "bea")
    await bea.send("POST", "subscription/import", data=await ada.get("subscription/export"))
    assert await bea.subscriptions() == {"feed/1": ("A & B", ["Italia / Nord"])}


async def test_a_listed_feed_is_followed_by_its_id(app, ada, site):
    site["/feed.xml"] = rss("a")
    await ada.post(EDIT, ac="subscribe", s=f"feed/{await app.add(site.url(), publish=True)}")
    assert await ada.titles() == "a"


async def test_a_refused_subscription_sends_no_request(ada, site, monkeypatch):
    await ada.follow(site, "/1", "a")
    site["/2"], before = rss("b"), len(site.seen)
    stream = f"feed/{site.url('/2')}"
    assert "500 characters" in await ada.post(EDIT, 400, ac="subscribe", s=stream, t="x" * 501)
    assert "at most 20" in await ada.post(EDIT, 400, ac="subscribe", s=[stream] * 21)
    monkeypatch.setattr(subscriptions, "MAX_SUBSCRIPTIONS", 1)
    assert "at most 1 feeds" in await ada.post(EDIT, 400, ac="subscribe", s=stream)
    assert len(site.seen) == before


async def test_a_slow_site_is_followed_and_filed_after_the_app_has_its_answer(
    ada, site, monkeypatch
):
    monkeypatch.setattr(subscriptions, "FOLLOWED_WITHIN", 0.05)
    answered = threading.Event()
    site["/feed.xml"] = lambda _: answered.wait(10) and rss("a")
    await ada.post(EDIT, 202, ac="subscribe", s=f"feed/{site.url()}", a=label("Lenti"))
    slow = await ada.post("subscription/quickadd", quickadd=site.url())
    assert slow["numResults"] == 0 and "later sync" in slow["error"]
    answered.set()

    async def is_filed():
        return await ada.subscriptions() == {"feed/1": ("Giornale", ["Lenti"])}

    await eventually(is_filed)


async def test_a_stream_id_from_before_a_merge_still_names_the_feed(app, ada, site):
    streams = [await ada.follow(site, "/1", "a"), await ada.follow(site, "/2", "a", "b")]
    await app.move(1, site.url("/2"))
    [kept] = await ada.subscriptions()
    [old] = set(streams) - {kept}
    await ada.post(EDIT, ac="edit", s=old, t="Unito")
    assert await ada.subscriptions() == {kept: ("Unito", [])}
    assert await ada.titles(old) == "ab"


async def test_renaming_a_label_keeps_its_alerts(app, ada, site):
    await ada.follow(site, "/1", "a", a=label("Italia"))
    await alerts.add_alert(app.db, "ada", "sisma", "Italia")
    await ada.post("rename-tag", s=label("Italia"), dest=label("Cronaca"))
    assert [alert.folder for alert in await alerts.list_alerts(app.db, "ada")] == ["Cronaca"]


async def test_a_call_that_is_refused_midway_keeps_none_of_its_work(ada, site, monkeypatch):
    first = await ada.follow(site, "/1", *map(str, range(1100)), a=label("Italia"))
    second = await ada.follow(site, "/2", "b")
    site["/3"], before = rss("c"), await ada.subscriptions()
    await ada.post(EDIT, 404, ac="edit", s=[first, "feed/99"], a=label("Sport"))
    await ada.post(EDIT, 400, ac="edit", s=[first, second], t=["Nuovo", "x" * 501])
    wanted = [f"feed/{site.url(path)}" for path in ("/1", "/3", "/missing")]
    await ada.post(EDIT, 400, ac="subscribe", s=wanted, a=label("Sport"))
    await ada.post(EDIT, 404, ac="subscribe", s=[*wanted[:2], "feed/99"], t="Nuovo")
    assert await ada.subscriptions() == before

    monkeypatch.setattr(marks, "MAX_SAVED", 1050)
    await ada.post("edit-tag", 400, i=await ada.ids(first), a=[STARRED, READ])
    assert await ada.ids(STARRED) == await ada.ids(READ) == []
