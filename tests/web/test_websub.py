"""WebSub, against a hub on loopback."""

import hmac
import socket
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.app import eventually
from tests.support.sites import Reply, conditional, item, rss, status
from youfeed.admin import reports
from youfeed.feeds import catalogue, records, shares
from youfeed.reading import subscriptions

TOPIC = "https://giornale.example/feed"


class Hub:
    def __init__(self, app, site):
        self.app, self.site = app, site
        site["/hub"] = lambda request: status(202 if b"hub.verify=" in request.body else 400)

    async def request(self, number=1):
        await eventually(lambda: len(self.site.requests("/hub")) >= number)
        self.form = dict(parse_qsl(self.site.requests("/hub")[number - 1].body.decode()))
        self.callback = urlsplit(self.form["hub.callback"]).path
        return self.form["hub.mode"]

    async def challenge(self, **changes):
        query = {"mode": self.form["hub.mode"], "topic": TOPIC, "challenge": "<b>"}
        query = {f"hub.{k}": v for k, v in (query | {"lease_seconds": 86400} | changes).items()}
        response = await self.app.anyone.get(self.callback, params=query)
        return response.status == 200 and await response.text() == "<b>"

    async def push(self, body, method="sha256", secret=None):
        key = (secret or self.form["hub.secret"]).encode()
        signature = f"{method}={hmac.new(key, body.encode(), method).hexdigest()}"
        headers = {"X-Hub-Signature": signature}
        return (await self.app.anyone.post(self.callback, data=body, headers=headers)).status


@pytest.fixture
async def app(serve):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return await serve(polls=True, listen=address, public_url=f"http://{address}")


@pytest.fixture
async def hub(app, site):
    links = (
        f'<atom:link rel="hub" href="{site.url("/hub")}"/><atom:link rel="self" href="{TOPIC}"/>'
    )
    site["/feed.xml"] = conditional(rss(*(item(n, age=60) for n in "ab"), channel=links))
    hub = Hub(app, site)
    await app.add(site.url())
    assert await hub.request() == "subscribe"
    return hub


async def test_only_the_challenge_that_we_asked_for_is_answered(hub):
    assert not await hub.challenge(topic="https://other.example/")
    assert not await hub.challenge(mode="unsubscribe")
    assert await hub.challenge()
    assert not await hub.challenge()
    hub.callback = hub.callback[:-4] + "AAAA"
    assert await hub.push(rss("c")) == 404


async def test_a_push_adds_and_edits_and_leaves_the_rest_alone(app, hub, site):
    await hub.challenge()
    assert await hub.push(rss("forged"), secret="guess") == 202
    assert await hub.push("not a feed") == 202
    await hub.push(rss("c", item("a", title="A")), "sha1")
    assert await app.titles() == ["A", "b", "c"]
    assert 3500 < await app.wait_of() <= 3600
    assert not await app.db.value("SELECT count(missing_since) FROM entries")
    await app.poll()
    assert site.requests()[-1].status == 304 and await app.wait_of() > 3500


async def test_pushes_count_towards_an_unlisted_feeds_entries(app, hub, site, monkeypatch):
    monkeypatch.setattr(shares, "ENTRIES_A_DAY", 3)
    await app.add(site.url(), user="eve")
    await subscriptions.unfollow(app.db, "admin", 1)
    await catalogue.set_listed(app.db, 1, False)
    await hub.challenge()
    await hub.push(rss("c", "d"))
    await hub.push(rss(item("e", age=60), item("f", age=30)))
    assert await app.titles() == ["a", "b", "c", "d", "f"]
    assert (await app.feed())["reason"] == shares.OVER_LIMIT


async def test_a_lease_is_renewed_before_it_ends(app, hub):
    await hub.challenge(lease_seconds=2)
    assert await hub.request(2) == "subscribe"
    assert await hub.challenge()
    assert (await records.by_id(app.db, 1)).pushed_until > app.db.now()


async def test_we_unsubscribe_with_the_last_follower(app, hub):
    await hub.challenge()
    await subscriptions.unfollow(app.db, "admin", 1)
    assert await hub.request(2) == "unsubscribe"
    assert await hub.challenge()
    assert await hub.push(rss("c"), secret="any") == 404


async def test_show_tells_of_a_hub_that_denies_us(app, hub):
    await hub.challenge(mode="denied")
    assert "denied" in (await reports.show(app.db, "1"))["hub_problem"]


async def test_a_hub_is_found_in_link_headers(app, site):
    hub = Hub(app, site)
    site["/feed.xml"] = Reply(rss("a"), headers={"Link": f'</hub>; rel="hub", <{TOPIC}>; rel=self'})
    await app.add(site.url())
    await hub.request()
    assert hub.form["hub.topic"] == TOPIC


async def test_a_hub_that_grants_no_time_is_asked_ever_less_often(app, hub):
    await app.db.execute("UPDATE websub SET failures = 8")
    await hub.challenge(lease_seconds=0)
    assert await app.db.value("SELECT due_at > now() + interval '100 seconds' FROM websub")


async def test_the_hub_of_an_old_address_cannot_push_to_the_new_one(app, hub, site):
    assert await hub.challenge()
    site["/new"] = rss("a", channel=f'<atom:link rel="hub" href="{site.url("/other")}"/>')
    former = await app.services.websub.subscription_at(hub.callback.rpartition("/")[2])
    await app.move(1, site.url("/new"))
    await eventually(lambda: site.requests("/other"))
    body = rss("planted").encode()
    signature = hmac.new(former.secret.encode(), body, "sha256").hexdigest()
    await app.services.websub.receive(former, body, f"sha256={signature}", None)
    assert await app.titles() == ["a", "b"]
