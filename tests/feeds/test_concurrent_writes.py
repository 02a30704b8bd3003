"""Writes that meet: nobody undoes what another has done meanwhile."""

import asyncio
import hmac
import threading
from contextlib import asynccontextmanager
from random import Random

import pytest

from tests.support.app import eventually
from tests.support.sites import conditional, item, redirect, rss, status
from youfeed.admin import actions, publishers
from youfeed.display import DAY, HOUR
from youfeed.entries import deletion, storing
from youfeed.errors import Cause, FetchError
from youfeed.feeds import listing, records, worker
from youfeed.feeds.outcomes import LOST, Failure
from youfeed.feeds.websub import HubSubscription
from youfeed.reading import following, subscriptions


@asynccontextmanager
async def waiting_for(site, path, answer, work):
    """Starts `work`, and holds the answer to its request back until the block ends."""
    asked, may_answer = threading.Event(), threading.Event()

    def slowly(request):
        asked.set()
        may_answer.wait(30)
        return answer(request) if callable(answer) else answer

    site[path] = slowly
    task = asyncio.create_task(work)
    await eventually(asked.is_set)
    try:
        yield task
    finally:
        may_answer.set()
        await task


async def import_opml(app, user, url, title="Mio", folder="Cartella"):
    outline = f'<outline text="{title}" xmlUrl="{url}" htmlUrl="https://{user}.example/"/>'
    opml = f'<opml><body><outline text="{folder}">{outline}</outline></body></opml>'
    await following.store_import(
        app.db, app.services.settings, user, following.read_import(opml.encode(), "list")
    )


async def push(app, feed_id, body):
    signature = f"sha256={hmac.new(b'secret', body.encode(), 'sha256').hexdigest()}"
    subscription = HubSubscription(feed_id, secret="secret")
    await app.services.websub.receive(subscription, body.encode(), signature, None)


@pytest.mark.parametrize("answer", [conditional(rss("a")), rss("b", "a"), status(500)])
async def test_an_interval_set_during_a_poll_is_kept(app, site, answer):
    site["/feed.xml"] = conditional(rss("a"))
    await app.add(site.url())
    async with waiting_for(site, "/feed.xml", answer, app.poll()):
        await records.set_interval(app.db, 1, 5 * HOUR, HOUR)
    assert 4.99 * HOUR < await app.wait_of() < 5.2 * HOUR


async def test_a_refusal_during_a_purge_does_not_bring_the_old_validators_back(app, site):
    site["/feed.xml"] = conditional(rss("a"))
    await app.add(site.url(host="a.test"))
    async with waiting_for(site, "/feed.xml", status(403), app.poll()) as poll:
        await publishers.block(app.db, "a.test", purge=True)
    assert poll.result() == ["forbidden"]
    site["/feed.xml"] = conditional(rss("a"))
    await publishers.unblock(app.db, "a.test")
    await app.poll(early=False)
    assert await app.titles() == ["a"]


async def test_a_purge_voids_an_add_that_is_waiting_for_its_feed(app, site):
    async with waiting_for(site, "/feed.xml", rss("a"), app.add(site.url(host="a.test"))):
        await publishers.block(app.db, "a.test", purge=True)
    assert (await app.titles(), (await app.feed())["cause"]) == ([], "opted_out")


async def test_a_subdomain_s_opt_out_outlives_its_parent_s_pause_and_opt_out(app, site):
    site["/feed.xml"] = rss("a")
    for host in ("a.test", "news.a.test"):
        await app.add(site.url(host=host))
    async with waiting_for(site, "a.test/feed.xml", status(429), app.poll(1)):
        await publishers.block(app.db, "news.a.test")
    await publishers.block(app.db, "a.test")
    assert (await publishers.unblock(app.db, "a.test")).still_opted_out == ["news.a.test"]
    site.seen.clear()
    site["a.test/feed.xml"] = rss("a")
    await app.poll()
    assert [request.host for request in site.seen] == ["a.test"]
    assert (await publishers.unblock(app.db, "news.a.test")).feeds == 1


async def test_a_user_s_own_title_is_shown_to_nobody_else(app, site):
    await import_opml(app, "ada", site.url(), title="Segreto di Ada")
    async with waiting_for(site, "/feed.xml", status(500), app.poll()):
        await app.import_(site.url(), user="bea")
    [of_ada], [of_bea] = await app.feeds(user="ada"), await app.feeds(user="bea")
    assert (of_ada["title"], of_ada["site_url"]) == ("Segreto di Ada", "https://ada.example/")
    assert (of_bea["title"], of_bea["site_url"]) == (None, None)
    assert "ada" not in str(await subscriptions.export(app.db, "bea")).lower()


async def test_a_merge_keeps_both_folders_and_what_the_operator_has_set(app, site):
    site["/old"] = site["/new"] = rss("a")
    for path in ("/old", "/new"):
        await import_opml(app, "ada", site.url(path), folder=path[1:])
    await app.poll()
    site["/old"] = redirect("/new")
    for _ in range(2):
        await app.poll(1)
    async with waiting_for(site, "/new", rss("a"), app.poll(1)):
        await records.set_user_agent(app.db, 1, "YouFeed-own")
        await records.set_interval(app.db, 1, 5 * HOUR, HOUR)
    [merged] = await subscriptions.export(app.db, "ada")
    assert sorted(merged.folders) == [("new",), ("old",)]
    assert await app.wait_of(2) > 4.99 * HOUR
    await app.poll()
    assert site.seen[-1].headers["User-Agent"] == "YouFeed-own"


async def test_an_entry_that_expires_while_it_comes_back_is_stored_again(app, site, monkeypatch):
    for listed in (["a", "b"], ["b"]):
        site["/feed.xml"] = rss(*listed)
        await (app.poll() if listed == ["b"] else app.add(site.url()))
    write = storing.write

    async def expire_first(*arguments):
        await deletion.expire(app.db, app.db.now())
        await write(*arguments)

    monkeypatch.setattr(storing, "write", expire_first)
    site["/feed.xml"] = rss("a", "b")
    await app.poll()
    assert await app.titles() == ["a", "b"]


async def test_a_poll_commits_only_while_its_lease_is_ours(app, site):
    await app.import_(site.url())
    [frozen] = await worker.claim_feeds(app.db, 10, lease=60)
    assert await worker.claim_feeds(app.db, 10, lease=60) == []
    await app.let_pass(61)
    [successor] = await worker.claim_feeds(app.db, 10, lease=60)
    answer = Failure(FetchError(Cause.NOT_FOUND, "It is not there."))
    results = [await app.services.poller.poll(f, answer=answer) for f in (frozen, successor)]
    assert [result.outcome for result in results] == [LOST, "not_found"]


class Race:
    """A feed that two things happen to at once, and what must be true of it afterwards."""

    def __init__(self, app, site, number, random):
        self.app, self.site, self.random = app, site, random
        self.domain, self.user = f"race{number}.test", f"user{number}"
        self.listed = ["kept"]
        self.done = set()

    def url(self, name):
        return self.site.url(host=f"{name}.{self.domain}")

    def document(self, names):
        return rss(*(item(name, link=f"https://{self.domain}/{name}") for name in names))

    def publish(self, *names):
        self.listed = list(names)
        answer = conditional(self.document(names), f'"{"-".join(names)}"')
        for name in ("own", "twin", "moved"):
            self.site[f"{name}.{self.domain}/feed.xml"] = answer

    async def prepare(self):
        self.publish("kept", "back")
        self.id = await self.app.add(self.url("own"), "stays")
        await self.app.add(self.url("own"), self.user)
        await self.app.add(self.url("twin"), "stays")
        self.site[f"own.{self.domain}/feed.xml"] = self.document(["kept"])
        await self.app.poll(self.id)
        self.site[f"own.{self.domain}/feed.xml"] = status(500)
        await self.app.poll(self.id)  # So that there is something to resume.
        self.publish("new", "kept", "back")

    async def poll(self):
        await self.app.poll((await self.app.feed(self.id))["id"])

    async def push(self):
        await push(self.app, self.id, self.document(["new", "back"]))

    async def set(self):
        await records.set_interval(self.app.db, self.id, DAY, HOUR)
        await records.set_user_agent(self.app.db, self.id, "YouFeed-own")

    async def move(self):
        await self.app.move(self.id, self.url("moved"))

    async def merge(self):
        await self.app.move(self.id, self.url("twin"))

    async def purge(self):
        await publishers.block(self.app.db, self.domain, purge=True)

    async def resume(self):
        await actions.resume(self.app.db, listing.Filter(ids=[self.id]))

    async def unfollow(self):
        await subscriptions.unfollow(self.app.db, self.user, self.id)

    async def retention(self):
        await deletion.expire(self.app.db, self.app.db.now())

    async def run(self, first, second, *, in_flight):
        self.done = {first, second}
        if in_flight:
            path = f"own.{self.domain}/feed.xml"
            answer = self.site.routes[path]
            async with waiting_for(self.site, path, answer, self.poll()):
                self.site[path] = answer
                await getattr(self, second)()
        else:
            await asyncio.gather(*(self._after_a_while(name) for name in (first, second)))

    async def _after_a_while(self, name):
        for _ in range(self.random.randrange(12)):
            await self.app.db.execute("SELECT")
        await getattr(self, name)()

    async def check(self):
        app, feed = self.app, await records.by_id(self.app.db, self.id)
        if "purge" in self.done:
            assert (await app.feed(feed.id))["cause"] == "opted_out"
            assert await app.titles(feed_id=feed.id) == []
            await publishers.unblock(app.db, self.domain)
        if "set" in self.done:
            assert (feed.own_interval, feed.user_agent) == (DAY, "YouFeed-own")
            if feed.poll.health.state == "active" and not self.done & {"move", "resume"}:
                assert await app.wait_of(feed.id) > 0.99 * DAY
        addresses = {self.url(to) for name, to in _MOVES.items() if name in self.done}
        assert feed.url in (addresses or {self.url("own")})
        follows = "unfollow" not in self.done
        assert len(await app.feeds(user=self.user)) == follows
        assert feed.followers == 1 + follows
        await self.poll()
        assert await app.titles(feed_id=feed.id) == sorted(self.listed)


_MOVES = {"move": "moved", "merge": "twin"}
WRITERS = ("poll", "push", "set", "move", "merge", "purge", "resume", "unfollow", "retention")


@pytest.mark.parametrize("first", WRITERS)
@pytest.mark.slow
async def test_no_pair_of_writers_loses_or_doubles_an_entry_or_undoes_a_decision(app, site, first):
    random = Random(first)
    pairs = [(second, False) for second in WRITERS[WRITERS.index(first) :]]
    pairs += [(second, True) for second in WRITERS[1:] if first == "poll"]
    for number, (second, in_flight) in enumerate(pairs):
        race = Race(app, site, number, random)
        await race.prepare()
        await race.run(first, second, in_flight=in_flight)
        try:
            await race.check()
        except AssertionError as error:
            error.add_note(f"with {first} and {second}")
            raise
