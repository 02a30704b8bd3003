"""A reader's browser or app loads pictures unasked, so none may be inside the reader's network."""

import asyncio
from ipaddress import ip_network

import pytest

from tests.support import releases
from tests.support.app import eventually
from tests.support.sites import alternate, html, item, rss
from youfeed.fetch.resolver import may_embed
from youfeed.ops.embedded import wait_until_stopped

FILES = (
    '<enclosure url="{0}/a.jpg" type="image/jpeg"/><enclosure url="{0}/a.mp3" type="audio/mpeg"/>'
)
LOCAL = """
    127.0.0.1 2130706433 0x7f.1 0177.0.0.1 127.1 127.0.0.1. %31%32%37.0.0.1 １２７。0。0。1
    0 10.0.0.1:8080
    [::1] [::ffff:192.168.0.1] [fe80::1] a.it@192.168.0.1 192.168.0.1\\@a.it /192.168.0.1 localhost
    LOCALHOST. a.localhost router nas.local a.home.arpa fritz.box db.internal
"""


@pytest.mark.parametrize("host", LOCAL.split())
def test_a_local_address_is_known_in_any_spelling(host):
    assert not may_embed(f"http://{host}/a.jpg")


def test_public_addresses_and_the_operators_networks_may_be_embedded():
    for host in ("ansa.it", "local.ansa.it", "città.it:8443", "8.8.8.8", "10.1.1.1"):
        assert may_embed(f"https://{host}/a.jpg", (ip_network("10.1.0.0/16"),))


async def test_no_local_picture_icon_or_recording_is_stored(make_app, site):
    app = await make_app(image_lookups=3)
    site["/"] = html(alternate("/feed.xml") + '<link rel="icon" href="http://nas.local/i.png">')
    site["/a"] = html('<meta property="og:image" content="http://10.0.0.1/og.jpg">')
    site["/feed.xml"] = rss(
        item("a", link=site.url("/a"), extra=FILES.format("http://192.168.1.1")),
        item("b", extra=FILES.format("https://foto.example")),
        channel="<icon>http://router/i.png</icon>",
    )
    await app.add(site.url("/"))

    async def is_looked_up():
        await app.poll()
        return site.requests("/a")

    await eventually(is_looked_up)
    stored = {(e["image_url"], len(e["enclosures"])) for e in await app.entries()}
    assert stored == {(None, 0), ("https://foto.example/a.jpg", 1)}
    assert (await app.feed())["icon_url"] is None


def test_the_upgrade_drops_those_that_were_stored(embedded, site, tmp_path):
    old = releases.command("0014", tmp_path, embedded.environment)
    origins = ("http://192.168.1.1", "https://foto.example", "http://127.0.0.1")
    items = (item(f"n{n}", age=60 * n, extra=FILES.format(o)) for n, o in enumerate(origins, 1))
    site["/feed.xml"] = rss(*items, channel="<icon>http://router/i.png</icon>")
    old("add", site.url())
    assert all(entry["image_url"] and entry["enclosures"] for entry in old.json("entries"))
    assert old.json("feeds")[0]["icon_url"]
    asyncio.run(wait_until_stopped(tmp_path / "data"))

    kept = [(e["image_url"], len(e["enclosures"])) for e in embedded.json("entries")]
    assert kept == [(None, 0), (f"{origins[1]}/a.jpg", 1), (f"{origins[2]}/a.jpg", 1)]
    assert embedded.json("feeds")[0]["icon_url"] is None
