"""A clock that steps, under the real service. libfaketime sets it."""

from pathlib import Path

import pytest

from tests.support.command import until
from tests.support.sites import rss

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
pytestmark = pytest.mark.skipif(not FAKETIME, reason="libfaketime is not installed")


def test_polling_goes_on_when_the_worker_s_clock_steps_back_or_forward(youfeed, site, tmp_path):
    (clock := tmp_path / "clock").write_text("+0")
    site["/feed.xml"] = rss("a")
    service = youfeed.serve(
        site.url(),
        "--workers-only",
        min_interval="1s",
        max_interval="1s",
        LD_PRELOAD=FAKETIME,
        FAKETIME_TIMESTAMP_FILE=clock,
        FAKETIME_NO_CACHE=1,
        FAKETIME_DONT_FAKE_MONOTONIC=1,
    )
    for offset, step in (("-3600", -3600), ("+3600", 7200)):
        (tmp_path / "next").write_text(offset)
        (tmp_path / "next").replace(clock)
        until(lambda step=step: f"clock_stepped seconds={step}" in service.output())
        polls = len(site.seen) + 2
        until(lambda polls=polls: len(site.seen) >= polls)
    assert youfeed.json("feeds")[0]["state"] == "active"
