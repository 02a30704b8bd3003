import runpy
from pathlib import Path

REASONS = {
    "disallowed": "robots.txt forbids http://b.test:81/f?u=http://c.test/ by the rule '/'.",
    "robots_unavailable": "The robots.txt of http://b.test:81 cannot be read (x), so we keep out.",
    "opted_out": "b.test has opted out; `youfeed unblock b.test` lifts that.",
    "host_refused": "b.test refused 3 feeds in a row, so the whole host is stopped.",
    "host_paused": "3 hosts under b.test answered 429, so the whole domain is paused.",
    "throttled": "b.test answered 429, so the whole host is paused for 1 hour.",
}


async def test_the_migration_finds_where_a_poll_failed_in_its_old_reason(app, site):
    [file] = Path(__file__).parents[2].glob("alembic/versions/0021_*.py")
    await app.import_(site.url())
    found = []
    for cause, reason in REASONS.items():
        sql = "UPDATE poll_states SET state = 'backoff', cause = $1, reason = $2"
        await app.db.execute(sql, cause, reason)
        await app.db.execute(runpy.run_path(file)["FROM_REASONS"])
        found.append(await app.db.value("SELECT failed_origin FROM poll_states"))
    assert found == ["http://b.test:81"] * 2 + ["https://b.test"] * 4
