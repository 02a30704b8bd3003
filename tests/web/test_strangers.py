import asyncio
from collections import Counter
from ipaddress import ip_network

import pytest
from aiohttp.test_utils import make_mocked_request

from youfeed.errors import UsageError
from youfeed.web import clients
from youfeed.web.clients import Client, Guesses


@pytest.mark.parametrize(
    "peer, forwarded, address, is_https",
    [
        ("10.0.0.1", [], "10.0.0.1", True),
        ("10.0.0.1", ["192.0.2.9, 192.0.2.1, 10.0.0.2"], "192.0.2.1", True),
        ("::ffff:10.0.0.1", ["192.0.2.9", "192.0.2.1:4711"], "192.0.2.1", True),
        ("10.0.0.1", ["[2001:db8::1]:80"], "2001:db8::/64", True),
        ("10.0.0.1", ["192.0.2.9, unknown"], "10.0.0.1", True),
        ("192.0.2.1", ["192.0.2.9"], "192.0.2.1", False),
    ],
)
def test_only_trusted_proxies_are_believed(peer, forwarded, address, is_https):
    headers = [("X-Forwarded-Proto", "https"), *(("X-Forwarded-For", hop) for hop in forwarded)]
    request = make_mocked_request("GET", "/", headers).clone(remote=peer)
    assert Client.of(request, [ip_network("10.0.0.0/8")]) == (address, is_https)


@pytest.mark.parametrize("proxies, elsewhere", [("127.0.0.1", 401), ("none", 429)])
async def test_wrong_tokens_are_refused_by_address_and_the_right_one_works(
    serve, proxies, elsewhere
):
    app = await serve(trusted_proxies=proxies)

    async def ask(token, address="192.0.2.1"):
        headers = {"Authorization": f"Bearer {token}", "X-Forwarded-For": address}
        return (await app.anyone.get("/v1/feeds", headers=headers)).status

    guesses = (ask(f"{prefix}{n}") for prefix in ("yf_", "") for n in range(15))
    assert Counter(await asyncio.gather(*guesses)) == {401: 20, 429: 10}
    assert await ask("secret") == 200
    assert await ask("wrong") == 429
    assert await ask("wrong", "192.0.2.2") == elsewhere


async def test_only_so_many_guessers_are_remembered(monkeypatch):
    monkeypatch.setattr(clients, "MOST_ADDRESSES", 2)
    guesses = Guesses(free=1)
    for address in "abca":
        await guesses.count(Client(address, False))
    assert list(guesses._wrong) == ["c", "a"]


async def test_a_short_token_is_not_served_beyond_this_machine(serve):
    # Any address but the usual ones of loopback.
    with pytest.raises(UsageError, match="16 random characters"):
        await serve(listen="127.0.0.2:0")


async def test_every_route_of_the_api_refuses_what_it_does_not_know(app):
    document = await (await app.anyone.get("/openapi.json")).json()
    for path, operations in document["paths"].items():
        path = path.replace("{job_id}", "0" * 32).replace("{", "").replace("}", "")
        path = "/".join("1" if part.endswith("_id") else part for part in path.split("/"))
        for method, operation in operations.items():
            asked = [{"params": {"unraed": "true"}}]
            if "text/x-opml" not in str(operation.get("requestBody")):
                asked.append({"json": {"unraed": True}})
            for options in asked:
                answer = await app.http.request(method, path, **options)
                assert answer.status == 422, (method, path, options)
    assert (await app.http.get("/v1/users/ada/entries?limit=1&limit=2")).status == 422


async def test_a_password_in_the_body_is_refused_and_changes_nothing(app):
    assert (await app.http.post("/v1/users/ada/password", json={"password": "mia"})).status == 422
    assert not await app.db.value("SELECT count(*) FROM user_passwords")


async def test_a_page_opens_by_a_link_with_tags(app):
    for path in ("/bot", "/feeds"):
        assert (await app.http.get(f"{path}?utm_source=x")).status == 200


async def test_a_deletion_that_matches_nothing_warns_and_keeps_its_status(app):
    async def answer(method, path, **more):
        response = await app.http.request(method, path, **more)
        return response.status, response.headers.get("Youfeed-Warning")

    await app.http.post("/v1/users/ada/password")
    assert await answer("DELETE", "/v1/users/ada") == (204, None)
    assert await answer("DELETE", "/v1/users/ada") == (204, "no_match")
    article = {"url": "https://giornale.example/a"}
    assert await answer("POST", "/v1/takedowns", json=article) == (200, "no_match")
