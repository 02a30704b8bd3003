"""What the operator, the reader and the sites see of `youfeed run` while its database ails."""

import http.client
import json
import re
import shlex

from tests.support.command import until
from tests.support.servers import Postgres, SmallDisk, frozen
from tests.support.sites import item, rss
from youfeed.ops.embedded import Layout

QUICK = {"min_interval": "1s", "max_interval": "1s", "api_token": "secret"}


def ask(service, path):
    """Within the five seconds that a caller is promised."""
    address = re.search(r"dashboard=http://([^/]+)", service.output())[1]
    connection = http.client.HTTPConnection(address, timeout=5)
    connection.request("GET", path, headers={"Authorization": "Bearer secret"})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def titles(service):
    status, body = ask(service, "/v1/users/admin/entries?limit=200")
    return status == 200 and sorted(entry["title"] for entry in json.loads(body)["entries"])


def test_a_frozen_database_gives_503_and_all_recovers_by_itself(embedded, site, tmp_path):
    site["/feed.xml"] = rss("a")
    service = embedded.serve(site.url(), **QUICK)
    with frozen(Layout(tmp_path / "data" / "postgres").server()[0]):
        for path in ("/v1/users/admin/entries", "/readyz", "/metrics"):
            status, body = ask(service, path)
            assert (status, json.loads(body)["code"]) == (503, "database_unavailable")
        assert ask(service, "/healthz")[0] == 200
        until(lambda: "cause=unreachable" in service.output())
        site["/feed.xml"] = rss("b", "a")
    until(lambda: titles(service) == ["a", "b"])
    assert ask(service, "/readyz")[0] == 200
    until(lambda: "database_back" in service.output())
    assert "crashed" not in service.output()


def test_a_read_only_database_is_not_ready_and_says_why(youfeed, hosted, tenant):
    own = QUICK | {"database_url": hosted.url(tenant)}
    service = youfeed.serve(**own)
    hosted.sql(
        f"ALTER DATABASE {tenant} SET default_transaction_read_only = on",
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{tenant}'",
    )
    until(lambda: "read-only" in ask(service, "/readyz")[1])
    assert ask(service, "/readyz")[0] == 503
    assert 'youfeed_database_trouble{cause="read_only"} 1.0' in ask(service, "/metrics")[1]
    assert youfeed.json("status", **own)["database_trouble"] == "read_only"
    hosted.sql(f"ALTER DATABASE {tenant} RESET default_transaction_read_only")
    until(lambda: ask(service, "/readyz")[0] == 200)


def fill_and_make_room(command, disk, site, **settings):
    settings |= QUICK | {"lease": "1s"}
    names = [f"{number:03}" for number in range(150)]
    site["/feed.xml"] = rss(names[0])
    service = command.serve(site.url(), **settings)

    def filling(_):  # The worst moment: the site's answer is on its way.
        disk.fill()
        site["/feed.xml"] = rss(*(item(name, text="parola " * 40) for name in names))
        return site.routes["/feed.xml"]

    site["/feed.xml"] = filling
    until(lambda: "cause=disk_full" in service.output())
    asked = len(site.seen)
    status, body = ask(service, "/readyz")
    assert status == 503 and "disk is full" in body
    assert 'youfeed_database_trouble{cause="disk_full"} 1.0' in ask(service, "/metrics")[1]
    # These commands outlast the feed's interval and its lease.
    assert "disk is full" in command("status", **settings).stdout
    assert "disk is full" in command("poll", "--all", status=1, **settings).stderr
    assert "disk is full" in command("add", site.url("/other.xml"), status=1, **settings).stderr
    assert len(site.seen) == asked and "database_back" not in service.output()

    disk.make_room()
    until(lambda: len(titles(service) or ()) >= 100 and len(site.seen) > asked)
    assert sorted(e["title"] for e in command.json("entries", "--limit=0", **settings)) == names
    assert ask(service, "/readyz")[0] == 200
    assert "crashed" not in service.output()
    command.stop_all()


def test_a_servers_full_disk_is_named_and_costs_no_request_and_no_entry(youfeed, site, authority):
    with Postgres(authority) as server:
        url = server.url(server.new_database())
        server.stop()
        with SmallDisk(server.folder / "data", "120M") as disk:
            server.start(disk)
            fill_and_make_room(youfeed, disk, site, database_url=url)


def test_so_is_the_embedded_servers(embedded, site, tmp_path):
    (tmp_path / "data").mkdir()
    with SmallDisk(tmp_path / "data", "120M") as disk:
        wrapper = tmp_path / "on-the-disk"
        wrapper.write_text(
            f'#!/bin/sh\nexec {shlex.join([*disk.enter, str(embedded.program)])} "$@"'
        )
        wrapper.chmod(0o700)
        embedded.program = wrapper
        fill_and_make_room(embedded, disk, site)
