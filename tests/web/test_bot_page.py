import html
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.support.app import eventually
from tests.support.sites import Reply, rss
from youfeed.parsing.robots import RobotsRules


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


@pytest.mark.parametrize(
    ("language", "one", "many"),
    [
        (
            "en",
            "1 page a|1 working hour.|1 request a|1 character.|after 1 second.|1 KiB",
            "2 pages a|1,000 working hours|1,500.5 requests|2,000 characters|1.5 seconds|1.5 MiB",
        ),
        (
            "it",
            "1 pagina per|1 ora lavorativa.|1 richiesta al|1 carattere.|dopo 1 secondo.|1 KiB",
            "2 pagine|1.000 ore lavorative|1.500,5 richieste|2.000 caratteri|1,5 secondi|1,5 MiB",
        ),
    ],
)
async def test_plurals_and_numbers_are_the_languages_own(serve, language, one, many):
    names = "image_lookups reply_hours host_rate excerpt_length timeout max_body".split()
    for values, phrases in (
        ((1, 1, 1, 1, "1s", 1024), one),
        ((2, 1000, 1500.5, 2000, "1.5s", 3 * 2**19), many),
    ):
        app = await serve(**dict(zip(names, values, strict=True)))
        page = await bot_page(app, f"?lang={language}")
        assert [phrase for phrase in phrases.split("|") if phrase not in page] == []


@pytest.mark.parametrize(
    ("language", "promises"),
    [
        ("en", "categories|audio|For 10 minutes|tracking|icons|subdomain’s own|withdrawn"),
        ("it", "categorie|audio|Per 10 minuti|tracciamento|icone|di un sottodominio|ritirare"),
    ],
)
async def test_both_languages_state_the_promises(app, language, promises):
    page = await bot_page(app, f"?lang={language}")
    assert [word for word in (*promises.split("|"), "updatePeriod") if word not in page] == []


def nginx(folder, port, example):
    temporary = "".join(
        f"{kind}_temp_path .;" for kind in "client_body proxy fastcgi uwsgi scgi".split()
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ {temporary}"
        f"access_log access.log; server {{ listen 127.0.0.1:{port}; {example} }} }}"
    )
    return ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"]


def apache(folder, port, example, *, in_htaccess=False):
    root = folder / "root"
    root.mkdir()
    (root / "feed.xml").write_text(rss("a"))
    (root / ".htaccess").write_text(example if in_htaccess else "")
    modules = "\n".join(
        f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so"
        for name in ("mpm_prefork", "authz_core", "rewrite")
    )
    (folder / "apache.conf").write_text(
        f"""{modules}
        ServerName localhost
        Listen 127.0.0.1:{port}
        PidFile pid
        KeepAlive Off
        ErrorLog error.log
        CustomLog access.log "\\"%r\\" %>s"
        DocumentRoot {root}
        <Directory {root}>
            AllowOverride All
        </Directory>
        <VirtualHost *>
            {"" if in_htaccess else example}
        </VirtualHost>
        """
    )
    return ["apache2", "-X", "-d", folder, "-f", "apache.conf"]


@pytest.fixture
def public_folder():
    """Started by root, Apache serves as another user, who cannot enter pytest's folders."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.mark.parametrize(
    ("name", "configure"),
    [("nginx", nginx), ("apache", apache), ("apache", partial(apache, in_htaccess=True))],
    ids=["nginx", "virtual host", "htaccess"],
)
@pytest.mark.slow
async def test_a_servers_example_stops_only_us(app, site, public_folder, name, configure):
    example = re.search(rf'<pre id="{name}">(.*?)</pre>', await bot_page(app), re.DOTALL)[1]
    program, *arguments = configure(public_folder, site.port, example)
    if not (path := shutil.which(program) or shutil.which(program, path="/usr/sbin")):
        pytest.skip(f"{program} is not installed")
    site["/feed.xml"] = Reply(rss("a"), headers={"Connection": "close"})
    await app.add(site.url())
    site.stop()
    server = subprocess.Popen([path, *arguments], start_new_session=True)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", site.port)) == 0

    try:
        await eventually(is_listening)
        days_polled = []
        for day in range(10):
            days_polled += [day] * len(await app.poll())
            await app.let_pass(86400)
        with closing(HTTPConnection("127.0.0.1", site.port, timeout=10)) as browser:
            browser.request("GET", "/feed.xml", headers={"User-Agent": "Mozilla/5.0"})
            assert browser.getresponse().status != 403
    finally:
        server.terminate()
        server.wait()
    assert days_polled == [0, 1, 4]
    assert (public_folder / "access.log").read_text().count('"GET /feed.xml HTTP/1.1" 403') == 3
    assert (await app.feed())["state"] == "blocked"
