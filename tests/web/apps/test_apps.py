"""Debian's newsboat itself, and the calls that other open-source apps make in their source."""

import asyncio
import os
import pty
import shutil
import sqlite3
import termios
import time
from contextlib import asynccontextmanager, closing
from itertools import takewhile

import pytest
from yarl import URL

from tests.support.app import eventually
from tests.support.sites import item, rss
from tests.web.apps.client import LONG, READ, READING_LIST, STARRED, label
from youfeed.display import DAY, HOUR

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.mark.skipif(not shutil.which("newsboat"), reason="newsboat is not installed")
@pytest.mark.slow
async def test_newsboat_syncs_both_ways(app, ada, site, tmp_path):
    titles = ["Perché 1 < 2 & più", "b", "c"]
    entries = [item(f"e{n}", title=title, age=HOUR + n) for n, title in enumerate(titles)]
    await ada.follow(site, "/1", *entries, a=label("read"))
    settings = {
        "urls-source": "feedhq",
        "feedhq-url": app.address.rstrip("/"),
        "feedhq-login": "ada",
        "feedhq-password": ada.password,
        "feedhq-flag-star": "s",
        "feedhq-show-special-feeds": "no",
    }
    (tmp_path / "config").write_text("".join(f'{k} "{v}"\n' for k, v in settings.items()))
    command = ["newsboat", "-C", "config", "-c", "cache.db"]
    environment = {"HOME": str(tmp_path), "LANG": "C.UTF-8", "TERM": "xterm", "PATH": os.defpath}

    async def reload():
        process = await asyncio.create_subprocess_exec(
            *command, "-x", "reload", cwd=tmp_path, env=environment
        )
        assert await process.wait() == 0
        with closing(sqlite3.connect(tmp_path / "cache.db")) as cache:
            return dict(cache.execute("SELECT title, unread FROM rss_item"))

    await ada.tag("bc", a=READ)
    assert await reload() == {titles[0]: 1, "b": 0, "c": 0}
    await ada.tag("b", r=READ)
    assert await reload() == {titles[0]: 1, "b": 1, "c": 0}

    async def until(stream, expected):
        async def holds():
            return await ada.titles(stream) == expected

        await eventually(holds)

    async with terminal(command, tmp_path, environment) as press:
        await press("\n", once="Giornale")
        await press("N", once="Perch")  # Marks the newest read, and moves on to b.
        await until(READ, f"{titles[0]}c")
        await press("\x05s\n")  # Flags it.
        await until(STARRED, "b")
        await press("\x1bOBN")  # Goes down to c, and marks it unread.
        await until(READ, titles[0])
        await press("A")
        await until(READ, f"{titles[0]}bc")


@asynccontextmanager
async def terminal(command, folder, environment):
    """Yields a function that presses keys, once the screen has shown a text."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    process = await asyncio.create_subprocess_exec(
        *command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=folder, env=environment
    )
    screen, loop = bytearray(), asyncio.get_running_loop()
    loop.add_reader(ours, lambda: screen.extend(os.read(ours, 65536)))

    async def press(keys, once=""):
        await eventually(lambda: once.encode() in screen)
        os.write(ours, keys.encode())

    try:
        yield press
    finally:
        process.kill()
        await process.wait()
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)


async def test_the_calls_of_netnewswire(app, ada, site):
    """As its ReaderAPICaller makes them: bodies are joined by hand, and it decodes strictly."""
    token = await ada.get("token")

    async def post(path, body):
        return await ada.send("POST", path, data=f"T={token}&{body}", headers=FORM)

    async def sync(since):
        ids = await ada.ids(n=1000, output="json", ot=int(since))
        asked = "&".join(f"i={LONG}{int(short):x}" for short in ids)
        page = await post("stream/items/contents", f"output=json&{asked}")
        assert (type(page["id"]), type(page["updated"])) == (str, int)
        for one in page["items"]:
            texts = one["crawlTimeMsec"], one["timestampUsec"], one["summary"]["content"]
            assert {*map(type, (*texts, *one["categories"], one["alternate"][0]["href"]))} == {str}
            assert one["origin"]["streamId"] in await ada.subscriptions()
        assert [str(int(one["id"].split("/")[-1], 16)) for one in page["items"]] == ids
        return ids

    site["/feed.xml"] = rss(*map(str, range(20)))
    stream = (await post("subscription/quickadd", f"quickadd={site.url()}"))["streamId"]
    await post("subscription/edit", f"s={stream}&ac=edit&a=user/-/label/Citt%C3%A0")
    await post("rename-tag", "s=user/-/label/Citt%C3%A0&dest=user/-/label/Le%20citt%C3%A0")
    await post("subscription/edit", f"s={stream}&ac=edit&t=Il%20mio")
    assert await ada.subscriptions() == {stream: ("Il mio", ["Le città"])}
    ids = await sync(since=time.time() - 90 * DAY)
    assert len(ids) == 20

    chosen = "&".join(f"i={LONG}{int(short):016x}" for short in ids[:5])
    for state in (READ, STARRED):
        await post("edit-tag", f"{chosen}&a={state}")
    assert await ada.ids(n=1000, xt=READ) == ids[5:]
    assert await ada.ids(STARRED, n=1000) == ids[:5]

    await app.let_pass(HOUR)
    site["/feed.xml"] = rss(item("late", age=7 * DAY))
    await app.poll(1)
    assert await sync(since=time.time() - HOUR / 2) == ["21"]

    await post("disable-tag", "s=user/-/label/Le città")
    assert await ada.subscriptions() == {stream: ("Il mio", [])}
    await post("subscription/edit", f"s={stream}&ac=unsubscribe")
    assert list(await ada.subscriptions()) == ["feed/saved"]
    await post("edit-tag", f"{chosen}&r={STARRED}")
    assert await ada.subscriptions() == {}


async def test_the_calls_of_read_you(ada, site):
    """As its GoogleReaderAPI makes them: ids are decimal, and eight batches are asked at once."""
    token = await ada.get("token")

    async def post(path, **fields):
        return await ada.post(f"{path}?output=json", T=token, **fields)

    site["/feed.xml"] = rss(*map(str, range(80)))
    await post("subscription/edit", ac="edit", a=label("Nuovo"))
    stream = (await post("subscription/quickadd", quickadd=site.url()))["streamId"]
    await post("subscription/edit", ac="edit", s=stream, a=label(label("Nuovo")), t="Giornale")
    assert await ada.subscriptions() == {stream: ("Giornale", ["Nuovo"])}

    unread = await ada.ids(xt=READ, n=1000)
    batches = [post("stream/items/contents", i=unread[n : n + 10]) for n in range(0, 80, 10)]
    items = [one for page in await asyncio.gather(*batches) for one in page["items"]]
    assert [one["id"] for one in items] == [f"{LONG}{int(short):016x}" for short in unread]

    await post("edit-tag", i=unread[:50], a=READ)
    month_ago = int(time.time() - 30 * DAY)
    assert await ada.ids(READING_LIST, it=READ, ot=month_ago, n=1000) == unread[:50]
    assert await ada.ids(READ, ot=month_ago, n=1000) == unread[:50]
    assert await ada.ids(stream, xt=READ, n=1000) == unread[50:]

    await post("subscription/edit", ac="unsubscribe", s=stream)
    assert await post("disable-tag", s=label("Nuovo")) == "OK"


async def test_read_you_finds_the_feed_of_a_star_that_outlived_it(ada, site):
    """It stores an item under its feed by a foreign key, and asks for a missing one each time."""
    kept, left = await ada.follow(site, "/1", "a"), await ada.follow(site, "/2", "b", "c")
    await ada.tag("ab", a=STARRED)
    await ada.post("subscription/edit", ac="unsubscribe", s=left)
    listed = (await ada.get("subscription/list", output="json"))["subscriptions"]
    assert all(URL(one["url"]).absolute for one in listed)
    page = await ada.post("stream/items/contents", i=await ada.ids(STARRED, n=1000))
    origins = {one["title"]: one["origin"]["streamId"] for one in page["items"]}
    assert origins == {"a": kept, "b": "feed/saved"}
    assert [one["id"] for one in listed] == [kept, "feed/saved"]
    assert await ada.titles("feed/saved") == "b"


async def test_an_item_has_the_shape_that_newsflash_decodes(ada, site):
    """In the crate greader_api `summary` is an alias of `content`, and both is a duplicate."""
    await ada.follow(site, "/1", "a", item("bare", link="", age=None))
    texts = dict.fromkeys(("id", "timestampUsec", "crawlTimeMsec", "title", "author"), str)
    shape = texts | {"published": int, "updated": int, "categories": list, "summary": dict}
    page = await ada.post("stream/items/contents", i=await ada.ids())
    assert len(page["items"]) == 2
    for one in page["items"]:
        assert {name: type(one[name]) for name in shape} == shape and "content" not in one
        assert {*map(type, (*one["origin"].values(), one["alternate"][0]["href"]))} == {str}


async def test_the_calls_of_fluent_reader(app, ada, site):
    """As its greader.ts makes them: it stops at the last item that it saw."""
    root = app.address + "/"
    form = {"Email": "ada", "Passwd": ada.password}
    assert "Auth=" in await (await app.anyone.post(f"{root}accounts/ClientLogin", data=form)).text()
    last = {}

    async def fetch_items():
        since = {"ot": round(int(last["crawlTimeMsec"]) / 1000)} if last else {}
        url = URL(f"{root}reader/api/0/stream/contents").with_query(output="json", n=250, **since)
        items = (await ada.send("GET", url))["items"]
        new = list(takewhile(lambda one: one["id"] != last.get("id"), items))
        assert all(type(one["canonical"][0]["href"]) is str for one in new)
        last.update(*new[:1])
        return [one["title"] for one in new]

    await ada.follow(site, "/1", "a")
    await ada.follow(site, "/2", "b")
    assert await fetch_items() == ["b", "a"]
    for n in range(3):
        site["/1"] = rss("a", item(f"late{n}", age=DAY), item(f"bare{n}", link="", age=2 * DAY))
        await app.poll(1)
        assert await fetch_items() == [f"late{n}", f"bare{n}"]
    assert await fetch_items() == []


async def test_the_calls_of_rss_guard(app, ada, site):
    """As its GreaderNetwork makes them for "FreshRSS": an edit's fields are in the address."""
    root, form = "/api/greader.php", {"Email": "ada", "Passwd": ada.password}
    assert (
        "Auth=" in await (await app.anyone.post(f"{root}/accounts/ClientLogin", data=form)).text()
    )
    api = f"{root}/reader/api/0"
    stream = await ada.follow(site, "/1", "a", a=label("Italia"))
    edit = f"{api}/subscription/edit?ac=edit&s={stream}&t=Il mio&a={label('Sport')}"
    await ada.send("POST", edit, data="T=")
    assert await ada.subscriptions() == {stream: ("Il mio", ["Sport"])}
    [one] = (await ada.get(f"{api}/stream/contents/{stream}", output="json", n=100))["items"]
    await ada.send("POST", f"{api}/edit-tag", data=f"a={READ}&i={one['id']}", headers=FORM)
    assert await ada.titles(READ) == "a"
    await ada.get(f"{api}/preference/list", 404)
    assert (await app.anyone.get(f"{api}/user-info")).status == 401


async def test_capy_reader_moves_a_feed_by_naming_its_new_folder(ada, site):
    """As its updateFeed does, which sends the title along."""
    stream = await ada.follow(site, "/1", "a", a=label("Italia"), t="<b>Giornale")
    [(title, _)] = (await ada.subscriptions()).values()
    await ada.post("subscription/edit", s=stream, ac="edit", a=label("Sport"), t=title, T=ada.token)
    assert await ada.subscriptions() == {stream: (title, ["Sport"])}
    assert "&lt;b&gt;Giornale" in await ada.get("subscription/export")
