"""The dashboard's part of scale.py: the trouble of a real service, and each page's time."""

import time

import aiohttp
from rig import Rig

from youfeed.db.connector import Connection
from youfeed.fetch.request_log import day_of

BUSY = "piattaforma.example"
PAGES = f"""
    / /?span=day /attention /attention?q=forbidden /hosts /record /entries /users /users?q=42
    /feeds /feeds?page=2000 /feeds?q=4242 /feeds?q=giornale /feeds?q=giornale&state=active
    /feeds?order=title /feeds?order=followers /feeds?order=next_poll /feeds?order=last_entry
    /feeds?q=giornale&order=next_poll /feeds?state=active&order=title /feeds?state=troubled
    /feeds?cause=forbidden /feeds?stale=1d /feeds/5 /user?name=reader /user/delete?name=reader
    /hosts/giornale5.example /hosts/{BUSY} /hosts/{BUSY}?since=14d /block?host={BUSY}
    /takedowns /takedown?url=https://giornale5.example/cronaca /keys /webhooks
""".split()

_TROUBLE = (
    # One feed in 200 is on one host, one in 20 fails, and one in 50 has a Crawl-delay.
    f"UPDATE feeds SET host = '{BUSY}' WHERE id % 200 = 3",
    """
    UPDATE poll_states SET state = 'backoff', reason = 'It failed.',
        cause = (ARRAY['dns', 'timeout', 'not_found', 'forbidden', 'tls'])[feed_id / 20 % 5 + 1],
        last_success_at = now() - random() * interval '30 days'
    WHERE feed_id % 20 = 7
    """,
    """
    UPDATE poll_states SET crawl_delay = (ARRAY[1, 5, 10, 10, 30])[feed_id / 50 % 5 + 1]
    WHERE feed_id % 50 = 9
    """,
    """
    INSERT INTO holds SELECT host, 'opted_out', true, '9999-01-01', host || ' has opted out.'
    FROM feeds WHERE id % 1000 = 11
    """,
    """
    INSERT INTO operator_actions (action, via, host, feed_id, detail)
    SELECT 'resume', 'dashboard', host, id, 'It was blocked' FROM feeds WHERE id % 50 = 3
    """,
    # A request to that host every five seconds, for as long as the log is kept.
    f"""
    INSERT INTO requests (at, day, host, address, method, url, purpose, status, bytes, duration)
    SELECT at, {day_of("at")}, '{BUSY}', '192.0.2.1', 'GET', 'https://{BUSY}/feed',
           'feed', 304, 0, 0.1
    FROM generate_series(now() - interval '14 days', now(), '5 seconds') AS at
    """,
    """
    INSERT INTO counters SELECT minute, name, 100
    FROM generate_series(now() - interval '2 days', now(), '1 minute') AS minute, (
        SELECT unnest('{polls:updated, polls:not_modified, polls:dns, entries:new}'::text[])
        UNION SELECT 'schedule_lag:' || generate_series(1, 30)
    ) AS names (name)
    """,
    "VACUUM ANALYZE",
    "CHECKPOINT",
)


async def add_trouble(rig: Rig) -> None:
    async def run_all(connection: Connection) -> None:
        for statement in _TROUBLE:
            await connection.execute(statement, timeout=7200)

    await rig.db.run(run_all)


async def page_times(rig: Rig) -> dict[str, str]:
    service = rig.start("run", "--api-only")
    headers = {"Authorization": f"Bearer {rig.youfeed('token').strip()}"}
    figures = {}
    async with aiohttp.ClientSession(await rig.address(), headers=headers) as client:
        for path in PAGES:
            times = []
            for _ in range(3):
                asked = time.monotonic()
                async with client.get(path, raise_for_status=True) as response:
                    await response.read()
                times.append(time.monotonic() - asked)
            figures[f"`{path}`, median of 3"] = f"{sorted(times)[1]:.2f} s"
    service.terminate()
    service.wait()
    return figures
