import re

import pytest

BROWSER = {"Accept": "text/html,*/*"}


async def test_a_form_from_another_site_changes_nothing(app):
    signed_in = await app.anyone.post("/sign-in", data={"token": "secret"}, allow_redirects=False)
    cookie = {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]}
    key = re.search(
        r'name="key" value="(\w+)"', await (await app.anyone.get("/", headers=cookie)).text()
    )[1]

    async def block(headers, **form):
        data = {"host": "a.test", **form}
        return (
            await app.anyone.post("/block", data=data, headers=headers, allow_redirects=False)
        ).status

    assert await block({}, key=key) == 401
    assert await block(cookie) == 403
    assert await block(cookie | {"Origin": "https://evil.example"}, key=key) == 403
    assert await block(cookie | {"Sec-Fetch-Site": "same-site"}, key=key) == 403
    assert (await app.anyone.get("/v1/changes", headers=cookie)).status == 401
    assert not await app.db.value("SELECT count(*) FROM holds")
    assert await block(cookie, key=key) == 303


async def test_signing_out_ends_the_session_on_the_server(app):
    signed_in = await app.anyone.post("/sign-in", data={"token": "secret"}, allow_redirects=False)
    cookie = {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]}
    page = await (await app.anyone.get("/", headers=cookie)).text()
    key = re.search(r'name="key" value="(\w+)"', page)[1]
    await app.anyone.post("/sign-out", data={"key": key}, headers=cookie, allow_redirects=False)
    assert (await app.anyone.get("/", headers=cookie)).status == 401


async def test_wrong_tokens_are_slowed(app):
    statuses = [(await app.anyone.post("/sign-in", data={"token": "x"})).status for _ in range(6)]
    assert statuses == [401] * 5 + [429]
    right = await app.anyone.post("/sign-in", data={"token": "secret"}, allow_redirects=False)
    assert right.status == 303


async def test_a_users_password_does_not_open_the_dashboard(app):
    made = await (await app.http.post("/v1/users/admin/password")).json()
    assert made["user"] == "admin"
    assert (await app.anyone.post("/sign-in", data={"token": made["password"]})).status == 401


async def test_a_browser_gets_a_page_at_any_address_and_a_program_a_problem(app):
    for path in ("/check", "/add", "/feeds/", "/feedz", "/resume"):
        answer = await app.anyone.get(path, headers=BROWSER)
        assert (answer.status, 'name="token"' in await answer.text()) == (401, True), path
    for path, status in (("/check", 200), ("/feeds/?q=a", 200), ("/feedz", 404), ("/bot/", 200)):
        answer = await (app.anyone if "bot" in path else app.http).get(path, headers=BROWSER)
        assert (answer.status, answer.content_type) == (status, "text/html"), path
    for path, headers in (("/feedz", {}), ("/v1/nothing", BROWSER)):
        answer = await app.anyone.get(path, headers=headers)
        assert (answer.status, answer.content_type) == (401, "application/problem+json")


@pytest.mark.parametrize("elsewhere", ["//evil.example", "/\\evil.example", "https://evil.example"])
async def test_signing_in_leads_to_no_other_site(app, elsewhere):
    form = {"token": "secret", "next": elsewhere}
    answer = await app.anyone.post("/sign-in", data=form, allow_redirects=False)
    assert answer.headers["Location"] == "/"
