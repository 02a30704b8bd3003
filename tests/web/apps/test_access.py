"""Who gets in, what they can reach, and what bad input gets."""

import asyncio
from random import Random

import pytest
from yarl import URL

from tests.support.app import eventually
from tests.web.apps.client import (
    API,
    LONG,
    READ,
    READING_LIST,
    STARRED,
    label,
    pairs,
    sign_in,
)
from youfeed.accounts import credentials
from youfeed.web import apps
from youfeed.web.apps.protocol import MAX_BODY, MAX_IDS, MAX_ITEMS

LOGIN = "/accounts/ClientLogin"
CALLS = sorted({route.path for route in apps.routes})
PATHS = [path.replace("{stream:.*}", "feed/1").replace("{rest:.*}", "other") for path in CALLS]


async def test_a_password_gives_a_token_that_ends_with_a_new_password(app, ada):
    response = await app.anyone.get(LOGIN, params={"Email": "ada", "Passwd": ada.password})
    lines = dict(line.split("=") for line in (await response.text()).splitlines())
    assert list(lines) == ["SID", "LSID", "Auth"]
    ada.headers["Authorization"] = f"GoogleLogin auth={lines['Auth']}"
    assert (await ada.get("user-info"))["userName"] == "ada"

    await credentials.new_password(app.db, "ada")
    refused = await app.anyone.get(f"{API}/user-info", headers=ada.headers)
    assert (refused.status, refused.headers["X-Reader-Google-Bad-Token"]) == (401, "true")


async def test_wrong_passwords_are_slowed(app, ada):
    for _ in range(5):
        wrong = await app.anyone.post(LOGIN, data={"Email": "ada", "Passwd": "guess"})
        assert (wrong.status, await wrong.text()) == (401, "Error=BadAuthentication\n")
    again = await app.anyone.post(LOGIN, data={"Email": "ada", "Passwd": "guess"})
    assert again.status == 429 and int(again.headers["Retry-After"]) > 0
    right = await app.anyone.post(LOGIN, data={"Email": "ada", "Passwd": ada.password})
    assert right.status == 200


async def test_only_an_apps_token_opens_the_calls_and_it_opens_nothing_else(app, ada):
    page = await credentials.sign_in(app.db, credentials.SessionKind.READER, "ada", ada.password)
    for given in ("", "Bearer secret", "GoogleLogin auth=secret", f"GoogleLogin auth={page.token}"):
        for path in PATHS:
            for method in ("GET", "POST"):
                answer = await app.anyone.request(method, path, headers={"Authorization": given})
                assert answer.status == 401, (given, method, path)
    for headers in (ada.headers, {"Authorization": f"Bearer {ada.token}"}):
        assert (await app.anyone.get("/v1/users/ada/entries", headers=headers)).status == 401
    await ada.get("preference/list", 404)


async def test_the_edit_token_may_be_left_out_or_stand_alone_but_not_be_wrong(app, ada, site):
    await ada.follow(site, "/1", "a")
    token, bea = await ada.get("token"), await sign_in(app, "bea")
    for wrong in ("stale", bea.token):
        await ada.post("edit-tag", 401, i=1, a=READ, T=wrong)
    assert await ada.titles(READ) == ""
    again = await credentials.sign_in(app.db, credentials.SessionKind.APP, "ada", ada.password)
    for right in (token, f"{token}\n", again.token, "", "x"):
        assert await ada.post("edit-tag", i=1, a=READ, T=right) == "OK"
    alone = await app.anyone.post(f"{API}/edit-tag", data={"i": 1, "a": STARRED, "T": token})
    assert alone.status == 200 and await ada.titles(STARRED) == "a"
    assert (await app.anyone.get(f"{API}/user-info", params={"T": token})).status == 401


async def test_anothers_feed_looks_like_one_that_does_not_exist(app, ada, site):
    bea = await sign_in(app, "bea")
    theirs = await bea.follow(site, "/private", "secret", a=label("Mine"))
    [entry] = await bea.ids()

    async def attempts(stream):
        pages = [await ada.get("stream/contents", s=stream), await ada.ids(stream)]
        return [
            (pages[0]["title"], pages[0]["items"], pages[1]),
            await ada.post("subscription/edit", 404, ac="edit", s=stream, t="Taken"),
            await ada.post("subscription/edit", ac="unsubscribe", s=stream),
            await ada.post("mark-all-as-read", s=stream),
        ]

    for stream in (theirs, f"feed/{site.url('/private')}"):
        assert await attempts(stream) == await attempts("feed/999")
    await ada.post("subscription/edit", 404, ac="subscribe", s=theirs)
    await ada.post("edit-tag", i=entry, a=[STARRED, READ])
    assert (await ada.post("stream/items/contents", i=entry))["items"] == []
    for stream in (STARRED, "user/bea/state/com.google/reading-list", "user/bea/label/Mine"):
        assert await ada.titles(stream) == ""
    assert "Giornale" not in await ada.get(f"/reader/atom/{theirs}")
    assert await ada.subscriptions() == {}
    assert await bea.subscriptions() == {theirs: ("Giornale", ["Mine"])}
    assert await bea.titles(xt=READ) == "secret"


@pytest.mark.parametrize(
    "path, fields, words",
    [
        ("stream/items/ids", {"s": "news"}, "not a stream"),
        ("stream/items/ids", {"n": "many"}, "n must be a number"),
        ("stream/items/ids", {"c": "20"}, "cursor"),
        ("stream/items/contents", {"i": "0x1"}, "not a valid item id"),
        ("stream/items/contents", {"i": [1] * (MAX_ITEMS + 1)}, "at most 10,000"),
        ("edit-tag", {"i": [1] * (MAX_IDS + 1), "a": READ}, "at most 50,000"),
        ("edit-tag", {"i": 1, "a": READ, "r": READ}, "both"),
        ("edit-tag", {"i": 1}, "a or r is missing"),
        ("subscription/import", {}, "it is empty"),
        ("mark-all-as-read", {}, "s is missing"),
        ("subscription/edit", {"ac": "delete", "s": "feed/1"}, "ac must be"),
        ("subscription/edit", {"ac": "edit", "s": "feed/1", "a": STARRED}, "not a label"),
        ("rename-tag", {"s": label("a"), "dest": label("")}, "needs a name"),
    ],
)
async def test_a_bad_call_is_told_what_is_wrong(ada, path, fields, words):
    assert words in await ada.post(path, 400, **fields)


async def test_no_input_is_a_crash(app, ada, site):
    await ada.follow(site, "/1", "a", "b", a=label("Italia"))
    junk = ["", "\0", "-1", "0", "1", "9" * 19, "9" * 20, "9" * 5000, "٣", "%", "a\nb", "\ufffe"]
    streams = [f"{start}{end}" for start in ("feed/", label(""), "user/-/state/") for end in junk]
    streams += [READING_LIST, READ, STARRED, label("Italia"), "feed/http://[", "feed/ftp://\0"]
    numbers = ["1", "-1", "0", "1.5", "9" * 11, "9" * 20]
    likely = dict.fromkeys(("s", "a", "r", "it", "xt", "dest", "quickadd"), streams)
    likely |= dict.fromkeys(("n", "ot", "nt", "ts"), numbers)
    likely |= {"i": [*numbers, LONG + "f" * 16], "t": junk, "c": [""], "output": ["atom", "json"]}
    likely["ac"] = ["edit", "subscribe"]
    random, statuses = Random(1), set()
    for path in PATHS * 12:
        fields = {
            name: random.choice(values if random.random() < 0.9 else junk)
            for name, values in likely.items()
            if random.random() < (0.9 if name in ("s", "ac", "dest", "quickadd") else 0.25)
        }
        answer = await app.anyone.post(path, data=pairs(fields), headers=ada.headers)
        assert answer.status < 500, (path, fields)
        statuses.add(answer.status)
    assert statuses >= {200, 400, 404}

    for body in (b"\xff\xfe=\x00&Email=\xff%00&s=feed/%ff%00", b"&" * 2 * MAX_IDS):
        for path in (LOGIN, *PATHS):
            assert (await app.anyone.post(path, data=body, headers=ada.headers)).status < 500
    for end in ("user/-/label/%ff%00", "feed/%00", "%0A", "feed%2F1?n=%ff"):
        url = URL(f"/reader/atom/{end}", encoded=True)
        assert (await app.anyone.get(url, headers=ada.headers)).status < 500
    await ada.send("POST", "edit-tag", 413, data=iter_bytes(MAX_BODY + 1))


async def iter_bytes(count):
    yield b"i" * count


async def test_syncs_queue_apart_from_other_reads_and_are_not_turned_away(app, ada, site):
    await ada.follow(site, "/1", "a")

    async def crowd_with_slow_syncs(connection):
        await connection.execute("LOCK TABLE entries")
        syncs = [asyncio.create_task(ada.post("stream/items/contents", i=1)) for _ in range(30)]
        syncs += [asyncio.create_task(ada.get("stream/contents", n=10_000)) for _ in range(30)]
        blocked = "SELECT count(*) = 1 FROM pg_locks WHERE NOT granted"
        await eventually(lambda: connection.fetchval(blocked))
        assert (await app.http.get("/v1/users/ada/subscriptions")).status == 200
        assert await ada.post("rename-tag", s=label("a"), dest=label("b")) == "OK"
        # By the time a search has been shed, so would a sync that queued with it.
        searches = [app.http.get("/v1/users/ada/entries?q=a") for _ in range(3)]
        ending = asyncio.as_completed(map(asyncio.ensure_future, searches))
        assert (await next(ending)).status == 503
        return syncs, ending

    syncs, searches = await app.db.transaction(crowd_with_slow_syncs)
    assert [len(page["items"]) for page in await asyncio.gather(*syncs)] == [1] * 60
    await asyncio.gather(*searches)
