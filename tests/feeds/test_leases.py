"""Leases and locks through an outage."""

import asyncio

import pytest

from tests.support.app import eventually
from tests.support.sites import Reply, rss
from youfeed.db import locks
from youfeed.errors import Busy, DatabaseUnavailable
from youfeed.feeds import worker
from youfeed.fetch.types import Purpose, Request, Visit
from youfeed.urls import Url


async def test_a_round_renews_its_leases_again_after_an_outage(make_app, site, monkeypatch):
    app, renew, attempts = await make_app(lease="1s"), worker.renew_claims, []

    async def fail_once(*arguments):
        attempts.append(arguments)
        if len(attempts) == 1:
            raise DatabaseUnavailable("It is away.")
        return await renew(*arguments)

    monkeypatch.setattr(worker, "renew_claims", fail_once)
    site["/feed.xml"] = Reply(rss("a"), delay=1.5)
    await app.import_(site.url())
    await app.poll()
    assert len(attempts) > 1 and len(site.requests()) == 1


async def test_nothing_is_sent_under_a_lock_that_was_taken_over(app, site, monkeypatch):
    monkeypatch.setattr(locks, "_LEASE", 0.3)
    request = Request(Url.parse(site.url()), Purpose.IMAGE)
    async with locks.Locks(app.db).hold("work"):
        await asyncio.sleep(0.15)
        assert not locks.is_lost()
        await app.db.execute("UPDATE locks SET holder = 1, until = now() + interval '1 hour'")
        await eventually(locks.is_lost)
        with pytest.raises(Busy):
            await app.services.gate.fetch(request, Visit())
    assert not site.seen and not locks.is_lost()
