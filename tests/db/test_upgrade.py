"""What a release stored opens whole, and what programs knew of it still holds."""

import asyncio
import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest

from tests.support import releases
from tests.support.sites import Site, conditional, item, rss, status
from youfeed.ops.embedded import wait_until_stopped

OPML = """<opml version="2.0"><body><outline text="Italia"><outline text="Nord">
  <outline text="Il mio giornale" xmlUrl="{}"/></outline>
  <outline text="Mai letto" xmlUrl="{}" htmlUrl="https://mai.example/"/>
</outline></body></opml>"""
LISTINGS = ("feeds", "feeds --user ada", "entries", "export --user ada", "hosts", "log a.test")
# What the first release did not have.
LATER_LISTINGS = ("keys list", "takedown", "record", "users")
READERS_PAGES = "entries entries?unread=true entries?saved=true entries?q=sisma counts mutes alerts"
QUAKE = "Terremoto a Campobasso, sisma di magnitudo 5 nella notte: evacuato l'ospedale Cardarelli"
WITHDRAWN = "https://giornale.example/ritirato"
FLAGS = """
import json, typer.main, youfeed.cli
commands = typer.main.get_command(youfeed.cli.app).commands.items()
flags = [f"{n} {o}" for n, c in commands for p in c.params for o in p.opts if "-" in o]
print(json.dumps([flag for flag in flags if flag != "entries --FEED"]))  # Never documented.
"""
LIST = """
import sys, youfeed.cli
for listing in sys.argv[1:]:
    youfeed.cli.app([*listing.split(), "--json"], standalone_mode=False)
"""


class Client:
    def __init__(self, command, token):
        self.service = command.serve("--api-only")
        self._address = re.search(r"dashboard=(\S+)/", self.service.output())[1]
        self._headers = {"Authorization": f"Bearer {token}"}

    def text(self, path, body=None, method=None, headers=None):
        request = Request(self._address + path, body, headers or self._headers, method=method)
        with urlopen(request) as response:
            return response.read().decode()

    def json(self, path):
        return json.loads(self.text(path))

    def send(self, method, path, **body):
        headers = self._headers | {"Content-Type": "application/json"}
        self.text(path, json.dumps(body).encode(), method, headers)

    def readers_pages(self):
        pages = {page: self.json(f"/v1/users/bea/{page}") for page in READERS_PAGES.split()}
        for page in pages.values():
            page.pop("as_of", None)
        stories = self.json("/v1/users/bea/stories")["stories"]
        return pages | {
            "subscriptions": self.json("/v1/users/bea/subscriptions"),
            "stories": {s["id"]: sorted(entry["id"] for entry in s["entries"]) for s in stories},
            "webhooks": [(w["id"], w["url"]) for w in self.json("/v1/webhooks")["webhooks"]],
        }

    def answers(self, timeline, changes):
        return {
            "subscriptions": self.json("/v1/users/ada/subscriptions"),
            "timeline": self.json(f"/v1/users/ada/entries?cursor={timeline}")["entries"],
            "changes": self.json(f"/v1/changes?cursor={changes}"),
        }

    def names(self):
        routes = self.json("/openapi.json")["paths"].items()
        metrics = re.findall(r"^youfeed_\w+", self.text("/metrics"), re.MULTILINE)
        return {*metrics, *(f"{method} {path}" for path, methods in routes for method in methods)}


def run_script(script, *arguments, source="", settings=None):
    own = {name: value for name, value in os.environ.items() if not name.startswith("YOUFEED_")}
    own |= (settings or {}) | ({"PYTHONPATH": str(source)} if source else {})
    output = subprocess.check_output([sys.executable, "-Pc", script, *arguments], env=own)
    return [json.loads(line) for line in output.splitlines()]


def flags(source=""):
    return set(*run_script(FLAGS, source=source))


def listed(youfeed, listings, source=""):
    """All in one process, as its start takes longer than a listing."""
    answers = run_script(LIST, *listings, source=source, settings=youfeed.environment)
    return dict(zip(listings, answers, strict=True))


def as_released(new, old):
    """`new` without the fields that have been added since `old`."""
    if isinstance(old, dict):
        return {name: as_released(new[name], old[name]) for name in old}
    if isinstance(old, list) and len(new) == len(old):
        return list(map(as_released, new, old))
    return new


def use(youfeed, site):
    """A little of everything that is stored."""
    main, moved = site.url(host="a.test"), site.url("/moved", "a.test")
    site["a.test/feed.xml"] = rss("c", "b", "a")
    site["/moved"], site["/shut"], site["/busy"] = rss("m"), rss("s"), status(429)
    opml = OPML.format(main, site.url("/later", "later.shut.test"))
    youfeed("import", "-", "--user", "ada", stdin=opml)
    youfeed("add", main, moved, site.url("/shut", "shut.test"))
    youfeed("block", "shut.test", "--purge")
    youfeed("move", moved, main)
    youfeed("set", main, "--interval", "5h", "--user-agent", "YouFeed-own")
    youfeed("import", "-", stdin=site.url("/busy", "busy.test"))
    site["a.test/feed.xml"] = conditional(rss("d", "c", item("b", title="B!"), "a"), '"kept"')
    youfeed("poll", "--all")


def use_as_a_reader(youfeed, client, papers):
    """All that came after the first release. Returns the secrets that it gave out."""
    papers["/hook"] = "taken"
    youfeed("webhooks", "add", papers.url("/hook"), "--event", "alert")
    for name, more in (("uno", ["ritirato", "calcio", "letto"]), ("due", ["vino", "salvato"])):
        quake = item(name, title=f"{QUAKE} ({name})", link=f"https://{name}.test/sisma")
        papers[f"/{name}"] = conditional(rss(quake, *more, title=name))
        url = papers.url(f"/{name}", f"{name}.test")
        youfeed("add", url, "--user", "bea", "--folder", f"Città/{name}", "--title", name.upper())
    youfeed("takedown", WITHDRAWN, "--note", "On request")
    youfeed("poll")  # Which groups the stories.
    ids = {e["title"]: e["id"] for e in client.json("/v1/users/bea/entries")["entries"]}
    client.send("POST", "/v1/users/bea/marks", entries=[ids["letto"]], read=True)
    client.send("POST", "/v1/users/bea/marks", entries=[ids["salvato"]], saved=True)
    client.send("PUT", "/v1/users/bea/mutes", queries=["calcio", '"serie a" -vino'])
    client.send("POST", "/v1/users/bea/alerts", q='"nuova scossa" -calcio', folder="Città/uno")
    return SimpleNamespace(
        password=youfeed.json("password", "bea")["password"],
        key=youfeed.json("keys", "add", "app", "--scope", "reader")["key"],
    )


@pytest.fixture(params=releases.RELEASES)
def released(request, embedded, tmp_path, make_site):
    """The data folder and the backup that a release has left, and what it said of them."""
    (folder := tmp_path / "release").mkdir()
    old = releases.command(request.param, folder, embedded.environment)
    site, source = Site(), old.program.parent
    try:
        token = old("token").stdout.strip()
        client = Client(old, token)
        reader, listings = None, LISTINGS
        if request.param != "0001":
            reader = use_as_a_reader(old, client, papers := make_site())
            reader.papers, listings = papers, LISTINGS + LATER_LISTINGS
        use(old, site)
        if reader:
            reader.pages = client.readers_pages()
        cursors = [
            client.json(path)["next_cursor"]
            for path in ("/v1/users/ada/entries?limit=2", "/v1/changes?limit=2")
        ]
        left = SimpleNamespace(
            program=old,
            reader=reader,
            site=site,
            token=token,
            cursors=cursors,
            answers=client.answers(*cursors),
            listings=listed(old, listings, source),
            names=client.names() | flags(source),
            backup=tmp_path / "backup",
        )
        for feed in left.answers["changes"]["feeds"]:
            if feed["title"] == "Mai letto":  # Ada's own name for it, which was nobody else's.
                feed.update(title=None, site_url=None)
        old("backup", left.backup)
        old.stop_all()
        asyncio.run(wait_until_stopped(tmp_path / "data"))
        yield left
    finally:
        old.stop_all()
        site.stop()


def assert_whole(youfeed, released):
    client = Client(youfeed, released.token)
    assert released.names <= client.names() | flags()
    answers = client.answers(*released.cursors)
    assert answers["timeline"] and answers["changes"]["deleted"]
    assert as_released(answers, released.answers) == released.answers
    after = listed(youfeed, released.listings)
    for listing, before in released.listings.items():
        assert before and as_released(after[listing], before) == before, listing

    if released.reader:
        assert_readers_whole(client, released.reader)

    site, cursor = released.site, answers["changes"]["next_cursor"]
    site.seen.clear()
    site["a.test/feed.xml"] = rss("e", "d", "c", item("b", title="B!"), "a")
    papers = {"not_modified": 2} if released.reader else {}
    assert youfeed.json("poll", "--all")["outcomes"] == {"updated": 1} | papers
    [request] = site.seen
    assert request.headers["If-None-Match"] == '"kept"'
    assert request.headers["User-Agent"] == "YouFeed-own"
    newer = client.json(f"/v1/changes?cursor={cursor}")["entries"]
    ids = {entry["title"]: entry["id"] for entry in released.listings["entries"]}
    ids["e"] = max(entry["id"] for entry in newer)
    assert sorted((e["title"], e["id"]) for e in youfeed.json("entries")) == sorted(ids.items())
    client.service.terminate()


def assert_readers_whole(client, reader):
    pages = client.readers_pages()
    assert as_released(pages, reader.pages) == reader.pages
    assert max(map(len, pages["stories"].values())) == 2
    unread = {entry["title"] for entry in pages["entries?unread=true"]["entries"]}
    assert "vino" in unread and not unread & {"letto", "calcio", "ritirato"}
    assert [entry["title"] for entry in pages["entries?saved=true"]["entries"]] == ["salvato"]
    assert client.text("/v1/users/bea/counts", headers={"Authorization": f"Bearer {reader.key}"})
    form = urlencode({"Email": "bea", "Passwd": reader.password}).encode()
    assert "Auth=" in client.text("/accounts/ClientLogin", form, headers={"Accept": "*/*"})


@pytest.mark.timeout(400)
@pytest.mark.long
def test_a_release_s_folder_backup_and_database_open_whole(
    released, embedded, youfeed, hosted, tenant
):
    """One test for the three, as running the release is what takes the time."""
    assert_whole(embedded, released)
    youfeed("restore", released.backup)
    assert_whole(youfeed, released)
    if released.reader:  # The first release restores to no server that is older than its own.
        released.program("restore", released.backup, database_url=hosted.url(tenant))
        youfeed.environment["YOUFEED_DATABASE_URL"] = hosted.url(tenant)
        assert_whole(youfeed, released)
