import html
import re
import shutil
import socket
import subprocess

import pytest

from tests.support.app import eventually
from tests.support.sites import Reply, rss
from youfeed import RobotsRules


async def bot_page(app, query="", **headers):
    response = await app.anyone.get(f"/bot{query}", headers=headers)
    return html.unescape(await response.text())


@pytest.mark.parametrize(
    ("query", "accepted", "language"),
    [
        ("", "it-IT,en;q=0.8", "it"),
        ("", "de, it;q=0.2, en-GB;q=0.5", "en"),
        ("", "fr", "en"),
        ("", "*", "it"),
        ("?lang=it", "en", "it"),
    ],
)
async def test_the_language_is_negotiated(app, query, accepted, language):
    assert f'<html lang="{language}">' in await bot_page(
        app, query, **{"Accept-Language": accepted}
    )


@pytest.mark.parametrize(
    ("language", "figures"),
    [
        ("en", "7 minutes to 3 hours|within 5 hours|0.5 req"),
        ("it", "7 minuti a 3 ore|entro 5 ore|0,5 ric"),
    ],
)
async def test_the_figures_come_from_the_live_settings(serve, language, figures):
    app = await serve(
        min_interval="7m",
        max_interval="3h",
        robots_ttl="5h",
        host_rate=0.5,
        robots_token="Lettore",
        contact="bot@example.org",
        source_addresses="192.0.2.7,AS64500",
    )
    page = await bot_page(app, f"?lang={language}")
    for figure in (*figures.split("|"), "mailto:bot@example.org", "AS64500", "48 "):
        assert figure in page
    whole, section = (
        RobotsRules.parse(example.encode(), "Lettore")
        for example in re.findall(r"<pre>(User-agent: .*?)</pre>", page, re.DOTALL)
    )
    assert not whole.can_fetch("https://a.it/feed") and section.can_fetch("https://a.it/feed")
    assert not section.can_fetch("https://a.it/membri/feed")


async def test_sitemaps_are_mentioned_only_when_one_is_followed(app, site):
    assert "Sitemap" not in await bot_page(app)
    site["/sitemap.xml"] = "<urlset><url><loc>https://giornale.example/a</loc></url></urlset>"
    await app.add(site.url("/"), sitemap=True)
    assert "Sitemap" in await bot_page(app)


async def test_the_nginx_example_makes_us_back_off_and_stop(app, site, tmp_path):
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("nginx is not installed")
    site["/feed.xml"] = Reply(rss("a"), headers={"Connection": "close"})
    await app.add(site.url())
    site.stop()
    example = re.search(r'<pre id="nginx">(.*?)</pre>', await bot_page(app), re.DOTALL)[1]
    folders = "".join(
        f"{kind}_temp_path .;" for kind in "client_body proxy fastcgi uwsgi scgi".split()
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ {folders}"
        f"access_log access.log; server {{ listen 127.0.0.1:{site.port}; {example} }} }}"
    )
    server = subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"])

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", site.port)) == 0

    try:
        await eventually(is_listening)
        days_polled = []
        for day in range(10):
            days_polled += [day] * len(await app.poll())
            await app.let_pass(86400)
    finally:
        server.terminate()
        server.wait()
    assert days_polled == [0, 1, 4]
    assert (tmp_path / "access.log").read_text().count('"GET /feed.xml HTTP/1.1" 403') == 3
    assert (await app.feed())["state"] == "blocked"
