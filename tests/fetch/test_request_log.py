from datetime import timedelta

from youfeed.fetch.store import request_log


async def test_the_request_log_is_kept_14_days(app):
    now = app.db.now()
    await app.db.execute(
        f"""
        INSERT INTO requests (at, day, host, address, method, url, purpose)
        SELECT at, {request_log.day_of("at")}, 'a.test', '', 'GET', '', 'feed'
        FROM unnest($1::timestamptz[]) AS at
        """,
        [now - timedelta(days=days) for days in (40, 16, 15, 13.9, 0)],
    )
    await request_log.expire_log(app.db, now)
    assert await app.db.value("SELECT count(*) FROM requests") == 2
    assert len(await request_log.logged_requests(app.db, "a.test")) == 2
