"""What our own machine lacks is never held against a feed or its robots.txt, and is said."""

import errno
import os
import socket
import subprocess
import sys

import pytest

from tests.support.sites import Reply, rss
from youfeed.db import counters
from youfeed.errors import OurTrouble
from youfeed.fetch import troubles


async def health(app):
    feeds = await app.db.fetch("SELECT DISTINCT state, failures FROM poll_states")
    robots = await app.db.value("SELECT count(*) FROM robots WHERE problem IS NOT NULL")
    return [tuple(row) for row in feeds], robots


UNHARMED = ([("active", 0)], 0)


async def counted(app, shortage):
    await app.services.metrics.save()
    return (await counters.totals(app.db)).get(f"our_troubles:{shortage}", 0)


@pytest.mark.slow
async def test_with_few_descriptors_all_are_polled_more_slowly(app, make_site, environment):
    sites = [make_site(f"127.0.0.{n}") for n in range(1, 13)]
    for site in sites:
        site["/robots.txt"], site["/feed.xml"] = Reply(delay=0.2), Reply(rss("a"), delay=0.2)
    hosts = {f"s{n}.test": sites[n % len(sites)] for n in range(96)}
    await app.import_(*(site.url(host=host) for host, site in hosts.items()))
    resolve = ",".join(f"{host}={site.address}" for host, site in hosts.items())
    done = subprocess.run(
        ["prlimit", "--nofile=64", sys.executable, "-m", "youfeed", "poll", "--all"],
        env=os.environ | environment | {"YOUFEED_RESOLVE": resolve},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "96 updated" in done.stdout and "out of file descriptors" in done.stderr
    assert sum(len(site.seen) for site in sites) == 2 * 96
    assert await health(app) == UNHARMED and await counted(app, "descriptors")


@pytest.fixture
def failing_connections(monkeypatch, site):
    """Makes so many connections to a site fail as the kernel would."""
    connect = socket.socket.connect

    def fail(number, times):
        errors = iter([number] * times)

        def flaky(self, address):
            if address == (site.address, site.port) and (error := next(errors, None)):
                raise OSError(error, os.strerror(error))
            connect(self, address)

        monkeypatch.setattr(socket.socket, "connect", flaky)

    return fail


@pytest.mark.parametrize(
    ("number", "shortage"),
    [(errno.ENFILE, "descriptors"), (errno.EADDRNOTAVAIL, "ports"), (errno.ENOBUFS, "memory")],
)
async def test_a_passing_shortage_is_waited_out(
    app, site, failing_connections, caplog, number, shortage
):
    site["/feed.xml"] = rss("a")
    await app.import_(site.url())
    failing_connections(number, times=1)
    assert await app.poll() == ["updated"]
    assert site.paths() == ["/robots.txt", "/feed.xml"]
    assert await counted(app, shortage) == 1 and "our_trouble" in caplog.messages


async def test_a_round_ends_although_a_shortage_lasts(app, site, failing_connections, monkeypatch):
    monkeypatch.setattr(troubles, "_FLEETING_FOR", 0.5)
    await app.import_(site.url())
    failing_connections(errno.EADDRNOTAVAIL, times=1000)
    assert await app.poll() == ["our_trouble"]
    assert await health(app) == UNHARMED


@pytest.mark.parametrize(
    "step",
    [
        "youfeed.fetch.tidying.Tidier.feed",
        "youfeed.fetch.bodies.Decoder.unpack",
        "youfeed.feeds.poll.parse",
    ],
)
async def test_an_answer_lost_for_want_of_memory_is_not_asked_for_again_early(
    app, site, monkeypatch, step
):
    def run_out(*_):
        raise MemoryError

    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    site["/feed.xml"] = rss("b", "a")
    monkeypatch.setattr(step, run_out)
    assert await app.poll() == ["our_trouble"]
    assert len(site.requests()) == 2 and await app.wait_of() > 890
    assert await health(app) == UNHARMED and await counted(app, "memory") == 1


@pytest.fixture
def dns(monkeypatch):
    """The error that each name gets, by its first label or `*`. Any other is on loopback."""
    errors = {}

    def look_up(host, *_):
        if number := errors.get(host.partition(".")[0], errors.get("*")):
            raise socket.gaierror(number, "No luck")
        return [(0, 0, 0, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr("youfeed.fetch.resolver._REMEMBERED_FOR", 0)
    return errors


async def test_a_resolver_that_is_down_harms_no_feed(make_app, site, dns):
    app, just_started = await make_app(resolve=""), await make_app(resolve="")
    site["/feed.xml"] = rss("a")
    await app.add(site.url(host="a.test"))
    await app.import_(site.url(host="b.test"))
    dns["*"] = socket.EAI_AGAIN
    assert await app.poll() == await just_started.poll() == ["our_trouble"] * 2
    assert await health(app) == UNHARMED and await counted(app, "resolver") == 2
    with pytest.raises(OurTrouble, match="this machine's DNS"):
        await app.add(site.url(host="c.test"))
    assert len(await app.feeds()) == 2

    dns.clear()
    await app.let_pass(60)
    assert sorted(await app.poll(early=False)) == ["unchanged", "updated"]


@pytest.mark.parametrize("number", [socket.EAI_AGAIN, socket.EAI_NONAME])
async def test_a_name_that_fails_while_others_resolve_is_the_feeds(make_app, site, dns, number):
    app = await make_app(resolve="")
    site["/feed.xml"], dns["dead"] = rss("a"), number
    await app.import_(site.url(host="dead.test"), site.url(host="a.test"))
    assert sorted(await app.poll()) == ["dns", "updated"]
    assert await counted(app, "resolver") == 0
