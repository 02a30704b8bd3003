from tests.support.sites import rss, status
from youfeed.admin import housekeeping
from youfeed.display import DAY, HOUR


async def test_after_the_database_s_clock_steps_back_waits_are_as_long_as_before(app, site):
    site["/feed.xml"], site["/refusing"] = rss("a"), status(403)
    await app.import_(site.url(), site.url("/refusing"))
    await app.poll()
    wait = await app.wait_of(1)
    await app.let_pass(-7 * DAY)
    await housekeeping.after_clock_step(app.db, app.services.metrics)
    assert wait - 60 < await app.wait_of(1) < HOUR
    assert DAY - 60 < await app.wait_of(2) < DAY
    assert await app.poll(1) == ["unchanged"]
