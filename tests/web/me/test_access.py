import re
from functools import partial

import aiohttp
import pytest

from tests.support.sites import item, rss
from tests.web.me.readers import Reader
from youfeed.accounts import credentials
from youfeed.web.me import routes


def paths(method):
    return [re.sub(r"{.*?}", "1", route.path) for route in routes if route.method == method]


async def test_no_route_opens_to_a_stranger_or_to_another_kind_of_secret(app, anna):
    token = (
        await credentials.sign_in(app.db, credentials.SessionKind.APP, "anna", anna.password)
    ).token
    operator = await credentials.sign_in_operator(app.db, "secret", "secret")
    for headers in (
        {},
        {"Authorization": "Bearer secret"},
        {"Cookie": f"youfeed_reader={token}"},
        {"Cookie": f"youfeed_reader={operator.token}; youfeed_session={operator.token}"},
    ):
        for method in ("GET", "POST"):
            for path in paths(method):
                page = await Reader(app).send(method, path, headers)
                assert (page.status, page.all("#password")) == (401, [""]), path


async def test_a_readers_session_opens_nothing_of_the_operators(app):
    admin = await Reader.signed_in(app, "admin")
    token = admin.headers["Cookie"].partition("=")[2]
    headers = {"Cookie": f"youfeed_session={token}", "Authorization": f"Bearer {token}"}
    for path in ("/", "/feeds", "/metrics", "/v1/users/admin/entries"):
        assert (await admin.get(path)).status == (await admin.get(path, **headers)).status == 401


async def test_every_form_needs_its_key_and_our_origin(app, anna):
    bruno = await Reader.signed_in(app, "bruno")
    for path in paths("POST"):
        assert (await anna.post(path, key=bruno.key, q="x")).status == 403, path
        assert (await anna.post(path, {"Sec-Fetch-Site": "cross-site"}, q="x")).status == 403
    elsewhere = {"Origin": "https://elsewhere.example"}
    form = {"user": "anna", "password": anna.password}
    assert (await Reader(app).post("/me/sign-in", elsewhere, **form)).status == 403
    assert (await anna.get("/me/settings")).all("#mutes li") == []


async def test_signing_out_and_a_new_password_end_the_session(app, anna):
    await anna.post("/me/sign-out")
    assert (await anna.get("/me/saved")).status == 401
    again = await Reader.signed_in(app, "anna")
    await app.http.post("/v1/users/anna/password")
    assert (await again.get("/me/saved")).status == 401


async def test_the_cookie_is_for_the_page_alone_and_hidden_from_scripts(app, anna):
    form = {"user": "anna", "password": anna.password}
    page = await Reader(app).post("/me/sign-in", {"X-Forwarded-Proto": "https"}, **form)
    flags = set(page.headers["Set-Cookie"].split("; "))
    assert flags >= {"HttpOnly", "Path=/me", "SameSite=Lax", "Secure"}


async def test_wrong_passwords_are_slowed_and_tell_nothing_of_the_user(app, anna):
    for user, address in (("anna", "198.51.100.1"), ("nobody", "198.51.100.2")):
        send = partial(Reader(app).post, "/me/sign-in", {"X-Forwarded-For": address})
        pages = [await send(user=user, password="x") for _ in range(6)]
        assert [page.status for page in pages] == [401] * 5 + [429]
        assert pages[0].one("[role=alert]") == "The name or the password is wrong."
        assert int(pages[-1].headers["Retry-After"]) > 0
        assert (await send(user="anna", password=anna.password)).status == 303


async def test_a_form_leads_back_to_our_own_pages_only(app, anna):
    wanted = (await Reader(app).get("/me/search?q=citt%C3%A0")).attribute("[name=back]")
    outside = ("//elsewhere.example", "https://elsewhere.example/me", "/me/../", "/me\r\nA: b")
    for back, location in ((wanted, "/me/search?q=citt%C3%A0"), *((b, "/me") for b in outside)):
        page = await Reader(app).post("/me/sign-in", user="anna", password=anna.password, back=back)
        assert page.headers["Location"] == location


async def test_a_reader_sees_and_changes_nothing_of_anothers(app, site, anna):
    site["/private.xml"] = rss(item("a", title="Segreto"), title="Segreto")
    feed = await app.add(site.url("/private.xml"), "anna")
    [entry] = await app.entries()
    await anna.post("/me/alerts", q="segreto")
    bruno = await Reader.signed_in(app, "bruno")
    assert (await bruno.post("/me/follow", feed=feed)).status == 404
    assert (await bruno.post(f"/me/sources/{feed}", title="Mio")).status == 404
    assert (await bruno.post("/me/alerts/remove", alert=1)).status == 303
    assert len((await (await app.http.get("/v1/users/anna/alerts")).json())["alerts"]) == 1
    await bruno.post("/me/marks", entry=entry["id"], covers=entry["id"], saved=1, read=1)
    await bruno.post("/me/unfollow", feed=feed)
    for path in (*paths("GET"), f"/me/latest?feed={feed}", f"/me/stories/{entry['story_id']}"):
        assert "segreto" not in (await bruno.get(path)).text.lower(), path
    assert (await anna.get("/me/latest?unread=1")).all(".headline") == ["Segreto"]


@pytest.mark.parametrize("value", ["", "\x00 \u202e", "9" * 30, "-1", "%s {{ 7 }} '\"", "x" * 700])
async def test_bad_input_is_never_a_crash(anna, news, value):
    names = "q folder feed cursor unread done name title site alert as_of entry covers read back"
    for name in names.split():
        for path in ("/me", "/me/latest", "/me/search", "/me/catalogue"):
            assert (await anna.send("GET", path, params={name: value})).status < 500, (path, name)
    for path in set(paths("POST")) - {"/me/sign-out"}:
        page = await anna.post(path, **dict.fromkeys(names.split(), value))
        assert page.status < 500 and "on our side" not in page.text, path


async def test_a_broken_or_huge_upload_is_refused_in_words(anna):
    broken = {"Content-Type": "multipart/form-data; boundary=b"}
    assert (await anna.send("POST", "/me/import", broken, data=b"--b\r\nx")).status == 422
    form = aiohttp.FormData({"key": anna.key})
    form.add_field("list", "x" * 6 * 2**20, filename="huge.opml")
    page = await anna.send("POST", "/me/import", data=form)
    assert (page.status, page.one("[role=alert]")) == (413, "That is too large.")


async def test_a_reader_gets_a_new_password_by_giving_the_old_one(app, anna):
    assert (await anna.post("/me/password", password="wrong")).status == 401
    other = Reader(app)
    await other.post("/me/sign-in", user="anna", password=anna.password)
    made, again = [await anna.post("/me/password", password=anna.password) for _ in range(2)]
    flash = made.headers["Set-Cookie"].partition(";")[0]
    assert again.headers["Set-Cookie"].startswith(f"{flash};")
    shown = await anna.get(made.headers["Location"], Cookie=f"{anna.headers['Cookie']}; {flash}")
    password = shown.one(".secret")
    assert (await anna.get(made.headers["Location"])).status == 303
    bruno = await Reader.signed_in(app, "bruno")
    cookies = f"{bruno.headers['Cookie']}; {flash}"
    assert (await bruno.get(made.headers["Location"], Cookie=cookies)).status == 303
    assert (await anna.post("/me/password", password=anna.password, once="2")).status == 401
    assert (await anna.get("/me/saved")).status == 200
    assert (await other.get("/me/saved")).status == 401
    assert (await Reader(app).post("/me/sign-in", user="anna", password=password)).status == 303


async def test_a_reader_downloads_their_data_and_deletes_it(app, anna, news):
    data = (await anna.get("/me/data.json")).text
    assert "alfa.test" in data and '"reader"' in data and anna.password not in data
    assert (await anna.post("/me/erase", password="wrong")).status == 401
    gone = await anna.post("/me/erase", password=anna.password)
    assert (await anna.get(gone.headers["Location"])).all(".notice") == ["Your account is deleted."]
    assert await app.feeds("anna") == []
    form = {"user": "anna", "password": anna.password}
    assert (await Reader(app).post("/me/sign-in", **form)).status == 401
