"""What stays listed, and what can be erased, of data from when a reader's discovery listed."""

import asyncio
import re
from urllib.request import Request, urlopen

from tests.support import releases
from tests.support.sites import alternate, html, redirect, rss
from youfeed.ops.embedded import wait_until_stopped

RANDOM = "3f9a1c77e0b24d58a6"


def test_the_upgrade_keeps_the_operator_s_choices_alone(embedded, site, tmp_path):
    old = releases.command("0014", tmp_path, embedded.environment)
    site["*"], site["/mine"] = rss("a"), redirect("/mine/", 302)
    for host, feed in (("found.test", "/found"), ("admin.test", "/admins?lang=it")):
        site[f"{host}/"] = html(alternate(feed))
    paths = ("/followed", f"/{RANDOM}.xml", f"/vouched/{RANDOM}", "/kept-out", "/query?a=1")
    old("add", *map(site.url, paths), site.url("/", "admin.test"))
    old("add", site.url("/", "found.test"), site.url("/mine"), "--user", "ada")
    old("import", "-", "--no-follow", stdin=f"{site.url('/offered')}\n{site.url('/token/x')}")
    old("set", "3", "--listed")
    old("set", "4", "--unlisted")
    before = old.json("feeds")
    assert [feed["id"] for feed in before if feed["listed"]] == [1, 2, 3, 6, 7, 9, 10]
    asyncio.run(wait_until_stopped(tmp_path / "data"))

    assert [feed["id"] for feed in embedded.json("catalogue")] == [1, 3, 6, 9]
    assert [feed["id"] for feed in embedded.json("catalogue", "--suggestions")] == [7]
    followers = [feed["followers"] for feed in embedded.json("feeds")]
    assert followers == [feed["followers"] for feed in before]
    assert "/mine/" in embedded("log", "127.0.0.1").stdout
    address = re.search(r"dashboard=(\S+)/", embedded.serve("--api-only").output())[1]
    headers = {"Authorization": f"Bearer {embedded('token').stdout.strip()}"}
    urlopen(Request(f"{address}/v1/users/ada", headers=headers, method="DELETE")).close()
    assert "/mine" not in embedded("log", "127.0.0.1").stdout
