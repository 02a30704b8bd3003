"""YOUFEED_PROXY, through tinyproxy."""

import re
import shutil
import socket
import subprocess

import pytest

from tests.support.app import eventually
from tests.support.sites import peak, rss, status
from youfeed.errors import Cause, FetchError, OurTrouble
from youfeed.fetch import request_log

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("tinyproxy"), reason="tinyproxy is not installed"),
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Tinyproxy:
    def __init__(self, folder, rules):
        port = free_port()
        self.address, self._log, file = f"127.0.0.1:{port}", folder / f"{port}.log", folder / "conf"
        file.write_text(f"Port {port}\nListen 127.0.0.1\nLogLevel Info\n{rules}\n")
        with self._log.open("w") as log:
            command = ["tinyproxy", "-d", "-c", file]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def is_ready(self):
        return "Accepting connections" in self._log.read_text()

    def asked_for(self):
        return set(re.findall(r"Request \(.*\): (\S+ \S+)", self._log.read_text()))


@pytest.fixture
async def start_proxy(tmp_path):
    proxies = []

    async def start(rules=""):
        proxies.append(Tinyproxy(tmp_path, rules))
        await eventually(proxies[-1].is_ready)
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.process.kill()
        proxy.process.wait()


@pytest.mark.parametrize("certificate", [None, "a.test"], ids=["http", "https"])
async def test_the_proxy_is_sent_to_the_address_that_we_judged_and_log(
    make_app, make_site, start_proxy, certificate
):
    proxy, site = await start_proxy("BasicAuth ada s3-cret"), make_site("127.0.0.2", certificate)
    app = await make_app(
        proxy=f"http://ada:s3%2Dcret@{proxy.address}",
        resolve="*=127.0.0.2",
        allow_networks="127.0.0.2/32",
    )
    site["/feed.xml"] = rss("a")
    await app.add(site.url(host="a.test"))
    assert await app.titles() == ["a"]
    assert proxy.asked_for() == {f"CONNECT 127.0.0.2:{site.port}"}
    for request in site.seen:
        assert request.host == "a.test"
        assert set(request.headers) == {"Host", "User-Agent", "Accept", "Accept-Encoding"}
    await app.services.close()
    log = await request_log.logged_requests(app.db, "a.test")
    assert [(row.address, row.status) for row in log] == [("127.0.0.2", 404), ("127.0.0.2", 200)]


async def test_the_guard_and_certificates_hold_behind_a_proxy(make_app, make_site, start_proxy):
    proxy, inside, secure = await start_proxy(), make_site("127.0.0.2"), make_site(certificate="a")
    app = await make_app(proxy=f"http://{proxy.address}", allow_networks="127.0.0.1/32")
    for url, cause in {inside.url(): Cause.ADDRESS, secure.url(host="b.test"): Cause.TLS}.items():
        with pytest.raises(FetchError) as raised:
            await app.add(url)
        assert raised.value.cause is cause
    assert proxy.asked_for() == {f"CONNECT 127.0.0.1:{secure.port}"}
    assert inside.seen == secure.seen == []


async def test_turns_are_taken_by_the_sites_address(make_app, site, start_proxy):
    proxy = await start_proxy()
    app = await make_app(proxy=f"http://{proxy.address}", ip_rate=8)
    site["/feed.xml"] = rss("a")
    await app.import_(*(site.url(host=f"s{n}.test") for n in range(6)))
    assert await app.poll() == ["updated"] * 6
    assert peak(site.seen) <= 8


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("BasicAuth ada other", "user or password"),
        ("ConnectPort 443", "answered 403"),
        ("Allow 127.0.0.9", "answered 403|hung up"),
        (None, "cannot be reached"),
    ],
)
async def test_a_proxys_failure_is_not_the_sites(make_app, site, start_proxy, rules, words):
    site["/feed.xml"] = rss("a")
    direct = await make_app()
    await direct.add(site.url())
    await direct.import_(site.url(host="new.test"))
    address = (await start_proxy(rules)).address if rules else f"127.0.0.1:{free_port()}"
    app = await make_app(proxy=f"http://ada:s3cret@{address}")
    site.seen.clear()

    assert await app.poll() == ["our_trouble"] * 2
    with pytest.raises(OurTrouble, match=words) as raised:
        await app.add(site.url(host="other.test"))
    assert "s3cret" not in str(raised.value) and site.seen == []
    assert [(feed["state"], feed["reason"]) for feed in await app.feeds()] == [("active", None)] * 2
    assert sorted(await direct.poll()) == ["unchanged", "updated"]


async def test_a_sites_own_failures_come_through_a_proxy(make_app, site, start_proxy):
    app = await make_app(proxy=f"http://{(await start_proxy()).address}")
    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    site["/feed.xml"] = status(403)
    assert await app.poll() == ["forbidden"]
    await app.import_(f"http://127.0.0.1:{free_port()}/feed.xml")
    assert await app.poll(2) == ["robots_unavailable"]
    assert "cannot be reached" in (await app.feed(2))["reason"]
