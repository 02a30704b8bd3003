from datetime import timedelta

import pytest

from youfeed.fetch import request_log


async def log_requests(app, *days_ago):
    now = app.db.now()
    await app.db.execute(
        f"""
        INSERT INTO requests (at, day, host, address, method, url, purpose, duration)
        SELECT at, {request_log.day_of("at")}, 'a.test', '', 'GET', '', 'feed', 0.25
        FROM unnest($1::timestamptz[]) AS at
        """,
        [now - timedelta(days=days) for days in days_ago],
    )
    return now


async def test_the_request_log_is_kept_14_days(app):
    await request_log.expire_log(app.db, await log_requests(app, 40, 16, 15, 13.9, 0))
    assert await app.db.value("SELECT count(*) FROM requests") == 2
    assert len(await request_log.logged_requests(app.db, "a.test")) == 2


@pytest.mark.parametrize(("most_put_back", "days_dropped"), [(2, 3), (1, 2)])
async def test_old_days_are_dropped_whole_after_days_without_a_service(
    app, monkeypatch, most_put_back, days_dropped
):
    monkeypatch.setattr(request_log, "_MOST_PUT_BACK", most_put_back)
    now = await log_requests(app, 18, 17, 16, 16, 5, 0, 0)
    files = "SELECT pg_relation_filenode(relid) FROM pg_partition_tree('requests')"
    before = set(map(tuple, await app.db.fetch(files)))
    kept = await request_log.logged_requests(app.db, "a.test")
    await request_log.expire_log(app.db, now)
    assert len(before - set(map(tuple, await app.db.fetch(files)))) == days_dropped
    assert await request_log.logged_requests(app.db, "a.test") == kept
    assert await app.db.value("SELECT count(*) FROM requests") == len(kept) == 3
