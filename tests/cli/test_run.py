"""The service as a process."""

import itertools
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.command import until
from tests.support.sites import Reply, rss

ROOT = Path(__file__).parents[2]
FAST = {"min_interval": "1s", "max_interval": "1s"}


def test_run_follows_a_feed_and_another_terminal_sees_its_headlines(embedded, site):
    site["/feed.xml"] = rss("first")
    service = embedded.serve(site.url(), "--json", **FAST)
    tail = embedded.start("entries", "--follow")
    until(lambda: "first" in tail.output())
    site["/feed.xml"] = rss("second", "first")
    until(lambda: "second" in tail.output())
    assert [entry["title"] for entry in embedded.json("entries")] == ["second", "first"]
    embedded("ready")
    service.terminate()
    assert service.wait(20) == 0
    events = [json.loads(line)["event"] for line in service.output().splitlines()]
    assert {"following", "started", "poll", "stopped"} <= set(events)
    assert len(tail.output().splitlines()) == 2
    embedded("ready", status=1)


def test_sigterm_drains_and_a_restart_refetches_nothing_early(youfeed, site):
    site["/feed.xml"] = Reply(rss("a"), delay=2)
    youfeed("import", "-", stdin=site.url())
    service = youfeed.start("run")
    until(site.requests)
    service.terminate()
    assert service.wait(20) == 0
    assert len(youfeed.json("entries")) == 1
    youfeed.serve(site.url())
    time.sleep(1.5)
    assert len(site.requests()) == 1


def test_two_workers_never_poll_one_feed_at_once_and_a_slow_feed_holds_up_no_other(youfeed, site):
    site["/slow"], site["/quick"] = Reply(rss("a"), delay=4), rss("a")
    service = youfeed.serve("--workers", 2, lease="2s", **FAST)
    until(lambda: service.output().count("started") == 2)
    youfeed("import", "-", stdin=f"{site.url('/slow', 'a.test')}\n{site.url('/quick', 'b.test')}")
    until(lambda: len(site.requests("/slow")) == 2)
    slow, quick = site.requests("/slow"), site.requests("/quick")
    assert slow[1].at > slow[0].done_at and len(quick) > 2
    assert min(later.at - earlier.at for earlier, later in itertools.pairwise(quick)) >= 1
    [child] = psutil.Process(service.pid).children()
    service.send_signal(signal.SIGKILL)
    until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_port_in_use_gets_a_clear_message(youfeed, site):
    stderr = youfeed("run", listen=f"127.0.0.1:{site.port}", status=1).stderr
    assert "already in use" in stderr and "YOUFEED_LISTEN" in stderr


@pytest.mark.long
def test_the_demo_shows_headlines_a_304_a_ban_and_a_429(embedded, tmp_path):
    demo = embedded.start("demo")
    marks = ("»", "(304 Not Modified", "(robots.txt forbids", "answered 429, so")
    until(lambda: all(mark in demo.output() for mark in marks), timeout=60)
    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 0
    assert not (tmp_path / "data").exists()


def test_the_wheel_runs_outside_the_checkout(embedded, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, tmp_path / "site"], check=True)
    (tmp_path / "site/youfeed/__init__.py").write_text('__version__ = "from the wheel"')
    assert "from the wheel" in embedded("bot-page", PYTHONPATH=tmp_path / "site").stdout


def test_the_compose_file_has_workers_that_can_be_scaled():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert not {"ports", "container_name"} & set(services["worker"])
    assert "@postgres/" in services["worker"]["environment"]["YOUFEED_DATABASE_URL"]
    dockerfile = (ROOT / "docker/Dockerfile").read_text()
    assert "\nUSER youfeed" in dockerfile and '"youfeed", "ready"' in dockerfile
