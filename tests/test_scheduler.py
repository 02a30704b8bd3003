import time
from pathlib import Path

import pytest

from tests.support.app import eventually
from tests.support.command import until
from tests.support.sites import Reply, rss
from youfeed.scheduler import Scheduler

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


async def test_a_job_keeps_its_short_interval_only_while_it_is_in_use(app):
    answers, beats = [True, True, False, True], []

    async def job():
        return answers.pop(0)

    async def beat():
        beats.append(len(answers))

    scheduler = Scheduler(app.db, polls=False, after_clock_step=beat)
    scheduler.every(3600, job, in_use=0.01)
    scheduler.every(0.05, beat)
    scheduler.start()
    await eventually(lambda: beats.count(1) > 3)
    await scheduler.stop()
    assert answers == [True]


@pytest.mark.skipif(not FAKETIME, reason="libfaketime is not installed")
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


@pytest.mark.parametrize("step", [-7200, 7200])
async def test_a_pause_keeps_its_length_although_our_clock_has_just_stepped(
    app, site, monkeypatch, step
):
    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    wall_clock = time.time

    def throttle(_):
        monkeypatch.setattr(time, "time", lambda: wall_clock() + step)
        return Reply(status=429, headers={"Retry-After": "3600"})

    site["/feed.xml"] = throttle
    await app.poll()
    left = await app.db.value("SELECT extract(epoch FROM until - now()) FROM holds")
    assert 3500 < left <= 3600
