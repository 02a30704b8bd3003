import asyncio
import base64
import json
import logging
import threading
import time
from email.utils import formatdate

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.app import eventually
from tests.support.sites import Reply, item, redirect, rss, status
from youfeed.admin import actions, reports
from youfeed.alerts import sender, webhooks
from youfeed.alerts.webhooks import LONGEST_BACK_OFF, back_off
from youfeed.errors import OverLimit


@pytest.fixture
async def followed(app, site):
    site["/feed.xml"] = rss("vecchia")
    await app.add(site.url())


async def publish(app, site, *names):
    site["/feed.xml"] = rss(*names)
    await app.poll()


async def send_again(app):
    await app.let_pass(LONGEST_BACK_OFF)
    await app.services.sender().send_once()


async def state(app):
    return (await webhooks.list_webhooks(app.db))[0]


async def test_a_message_is_the_signed_page_of_changes_since_the_webhook_was_made(
    serve, site, receiver
):
    app = await serve(stories="off")
    site["/feed.xml"] = rss("vecchia")
    await app.add(site.url())
    cursor = (await (await app.http.get("/v1/changes?cursor=now")).json())["next_cursor"]
    wanted = {"url": receiver.site.url("/hook"), "events": ["changes"]}
    response = await app.http.post("/v1/webhooks", json=wanted)
    made = await response.json()
    assert (response.status, made) == (201, wanted | {"id": 1, "secret": made["secret"]})
    receiver.secret = made["secret"]

    await publish(app, site, "città", "vecchia")
    [message] = await eventually(receiver.messages)
    page = await (await app.http.get("/v1/changes", params={"cursor": cursor})).json()
    assert message == {"type": "changes", "timestamp": message["timestamp"], "data": page}
    assert receiver.titles() == ["città"]
    assert receiver.site.paths() == ["/hook"]  # No robots.txt: it does not pass the gate.


async def test_a_retry_has_the_same_id_and_content_in_another_process(
    app, make_app, site, receiver, followed
):
    await receiver.register(app, "changes")
    receiver.answer(500)
    await publish(app, site, "prima")
    await publish(app, site, "seconda", "prima")
    await send_again(await make_app())
    receiver.answer(204)
    await send_again(await make_app())

    *repeats, last = receiver.attempts()
    assert len(repeats) >= 3
    assert all(attempt == repeats[0] for attempt in repeats)
    assert last[0] != repeats[0][0]
    assert receiver.titles() == ["prima", "seconda"]


async def test_the_service_retries_by_itself(serve, site, receiver):
    app = await serve()
    await receiver.register(app, "changes")
    receiver.site["*"] = lambda _: status(204 if len(receiver.site.seen) > 1 else 503)
    site["/feed.xml"] = rss("prima")
    await app.add(site.url())
    await eventually(lambda: "prima" in receiver.titles())
    assert receiver.attempts()[0] == receiver.attempts()[1]


async def test_retries_back_off_and_a_success_ends_that(app, site, receiver, followed):
    await receiver.register(app, "changes")
    receiver.answer(410)
    await publish(app, site, "prima")
    waits = []
    for _ in range(7):
        failed = await state(app)
        waits.append((failed.next_attempt_at - failed.last_error_at).total_seconds())
        await send_again(app)
    assert waits == [1, 2, 4, 8, 16, 32, 64]
    assert back_off(10**6) == LONGEST_BACK_OFF
    await app.services.sender().send_once()
    assert len(receiver.site.seen) == 8

    receiver.answer(204)
    await send_again(app)
    well = await state(app)
    assert (well.failures, well.lag_seconds, well.next_attempt_at) == (0, 0, None)


async def test_a_dead_receiver_keeps_one_page_waiting_and_then_gets_all_in_order(
    app, make_app, site, receiver, followed, monkeypatch
):
    monkeypatch.setattr(sender, "PAGE_SIZE", 4)
    await receiver.register(app, "changes")
    receiver.site.stop()
    names = [f"n{number}" for number in range(30)]
    for start in range(0, 30, 10):
        await publish(app, site, *reversed(names[start : start + 10]))
    assert await app.db.value("SELECT count(*) FROM outbox") == 1
    assert (await state(app)).last_error == "It cannot be reached: connection refused."

    receiver.site.start()
    await app.let_pass(LONGEST_BACK_OFF)
    processes = [await make_app() for _ in range(3)]
    await asyncio.gather(*(process.services.sender().send_once() for process in processes))
    assert receiver.titles() == names


async def test_a_hanging_receiver_holds_up_no_other_and_no_transaction(serve, site, make_receiver):
    app, released = await serve(), threading.Event()
    hanging, well = make_receiver(), make_receiver()
    hanging.site["*"] = lambda _: released.wait(30) and status(204)
    for one in (hanging, well):
        await one.register(app, "changes")
    site["/feed.xml"] = rss("prima")
    await app.add(site.url())
    await eventually(lambda: hanging.site.seen)
    since = await app.db.value("SELECT clock_timestamp()")
    await publish(app, site, "seconda", "prima")
    await eventually(lambda: "seconda" in well.titles())
    assert not await app.db.value(
        """
        SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND xact_start < $1
        """,
        since,
    )
    assert len(hanging.site.seen) == 1
    released.set()
    await eventually(lambda: "seconda" in hanging.titles())


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (redirect("/altrove", 307), "It answered 307, and redirects are not followed."),
        (Reply(raw=b"SSH-2.0\r\n\r\n"), "Its answer was not HTTP."),
        (Reply(raw=b"HTTP/1.1 2"), "The connection broke before it answered."),
        (Reply(delay=2), "It did not answer within 0.5 seconds."),
    ],
)
async def test_a_failure_is_named(app, site, receiver, followed, monkeypatch, answer, error):
    monkeypatch.setattr(sender, "TIMEOUT", 0.5 if answer.delay else 15)
    await receiver.register(app, "changes")
    receiver.site["*"] = answer
    await publish(app, site, "prima")
    assert (await state(app)).last_error == error
    assert receiver.site.paths() == ["/hook"]


async def test_a_2xx_is_a_delivery_whatever_its_body(app, site, receiver, followed):
    await receiver.register(app, "changes")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 99\r\n\r\n"
    receiver.site["*"] = Reply(raw=head + b"cut")
    await publish(app, site, "prima")
    assert (await state(app)).last_delivered_at


async def test_certificates_are_verified(app, site, make_receiver, followed):
    right, wrong = (make_receiver(certificate=name) for name in ("app.example", "altro.example"))
    for one in (wrong, right):
        await one.register(app, "changes", url=one.site.url("/hook", "app.example"))
    await publish(app, site, "prima")
    assert (right.titles(), wrong.site.seen) == (["prima"], [])
    assert "certificate" in (await state(app)).last_error


async def test_a_private_address_needs_no_allowance(make_app, make_site, receiver):
    app, site = await make_app(allow_networks="127.0.0.2/32"), make_site("127.0.0.2")
    await receiver.register(app, "changes")
    site["/feed.xml"] = rss("prima")
    await app.add(site.url())
    await send_again(app)
    assert receiver.titles() == ["prima"]


async def test_what_is_deleted_while_a_page_waits_is_not_delivered(app, site, receiver, followed):
    await receiver.register(app, "changes")
    receiver.answer(503)
    await publish(app, site, "ritirata", "resta")
    [withdrawn] = [entry for entry in await app.entries() if entry["title"] == "ritirata"]
    await actions.take_down(app.db, withdrawn["url"])
    receiver.answer(204)
    await send_again(app)

    assert receiver.titles() == ["resta"]
    assert receiver.messages()[-1]["data"]["deleted"] == [withdrawn["id"]]
    assert len({key for key, _ in receiver.attempts()}) == len(receiver.attempts())


async def test_lag_and_last_error_are_shown_and_the_url_s_secrets_are_not(
    serve, site, receiver, caplog
):
    caplog.set_level(logging.DEBUG, "youfeed")
    app = await serve()
    url = receiver.site.url("/via-segreta?token=gettone").replace("//", "//noi:p%40rola@")
    await receiver.register(app, "changes", url=url)
    receiver.answer(500)
    site["/feed.xml"] = rss("prima")
    await app.add(site.url())
    await eventually(lambda: "webhook_failed" in caplog.text)
    await eventually(lambda: app.db.value("SELECT failures FROM webhooks"))
    await app.let_pass(600)

    seen = receiver.site.seen[0]
    assert seen.path == "/via-segreta?token=gettone"
    assert seen.headers["Authorization"] == "Basic " + base64.b64encode(b"noi:p@rola").decode()
    [listed] = (await (await app.http.get("/v1/webhooks")).json())["webhooks"]
    assert listed["url"] == receiver.site.url("/via-segreta?token=***").replace("//", "//***@")
    assert listed["lag_seconds"] >= 600
    assert listed["last_error"] == "It answered 500."
    report = await reports.status(app.db, app.services.settings)
    assert report["webhooks"][0].last_error == "It answered 500."
    assert any("Webhook 1" in warning and "500" in warning for warning in report["warnings"])
    metrics = await (await app.http.get("/metrics")).text()
    samples = {s.name: s for f in text_string_to_metric_families(metrics) for s in f.samples}
    assert samples["youfeed_webhook_lag_seconds"].value >= 600
    labels = samples["youfeed_webhook_last_error_timestamp_seconds"].labels
    assert labels == {"webhook": "1", "error": "It answered 500."}

    logged = metrics + str([vars(record) for record in caplog.records])
    assert "via-segreta" not in logged
    for secret in ("gettone", "rola", receiver.secret):
        assert secret not in logged + str(listed) + str(report)


async def test_a_removed_webhook_gets_nothing_more(serve, site, receiver):
    app = await serve()
    await receiver.register(app, "changes")
    receiver.answer(500)
    site["/feed.xml"] = rss("prima")
    await app.add(site.url())
    await eventually(lambda: receiver.site.seen)
    assert [(await app.http.delete("/v1/webhooks/1")).status for _ in range(2)] == [204, 404]
    assert await app.db.value("SELECT count(*) FROM outbox") == 0


async def test_no_test_can_send_to_a_server_that_is_not_its_own(
    app, site, own_sites, receiver, followed
):
    await receiver.register(app, "changes")
    own_sites.remove(receiver.site)
    await publish(app, site, "prima")
    own_sites.append(receiver.site)
    assert ((await state(app)).failures, receiver.site.seen) == (1, [])


async def test_bad_webhooks_are_refused(serve, receiver):
    app, url = await serve(), receiver.site.url()
    for body in (
        {"url": "ftp://app.example/", "events": ["alert"]},
        {"url": "app.example", "events": ["alert"]},
        {"url": url, "events": []},
        {"url": url, "events": ["entries"]},
        {"url": url, "events": ["alert"], "secret": "mio"},
    ):
        assert (await app.http.post("/v1/webhooks", json=body)).status == 422
    assert await webhooks.list_webhooks(app.db) == []


async def test_the_limit_holds_for_requests_at_once_and_the_list_is_paged(serve, receiver):
    app = await serve()
    adding = (receiver.register(app, "alert") for _ in range(webhooks.MAX_WEBHOOKS + 3))
    results = await asyncio.gather(*adding, return_exceptions=True)
    assert sum(isinstance(result, OverLimit) for result in results) == 3

    first = await (await app.http.get("/v1/webhooks?limit=15")).json()
    rest = await (await app.http.get(f"/v1/webhooks?cursor={first['next_cursor']}")).json()
    assert [one["id"] for one in first["webhooks"] + rest["webhooks"]] == list(range(1, 21))
    assert rest["next_cursor"] is None


async def test_an_operator_adds_lists_and_removes_webhooks(app, youfeed, site, receiver, followed):
    made = youfeed.json("webhooks", "add", receiver.site.url("/hook"), "--event", "changes")
    receiver.secret = made["secret"]
    site["/feed.xml"] = rss("prima")
    youfeed("poll", "--all")
    assert receiver.titles() == ["prima"]

    receiver.answer(500)
    await publish(app, site, "seconda")
    assert "It answered 500." in youfeed("webhooks").stdout
    assert "Webhook 1:" in youfeed("status").stdout
    assert youfeed.json("webhooks")[0]["failures"] == 1
    youfeed("webhooks", "remove", made["id"])
    assert "no webhook 1" in youfeed("webhooks", "remove", made["id"], status=1).stderr


def large(count):
    return [item(f"n{n}", title=f"n{n} {'λέξη ' * 90}", text="Ωμέγα " * 60) for n in range(count)]


async def test_pages_are_cut_to_64_kib_and_their_cursors_miss_nothing(serve, site, receiver):
    app = await serve(stories="off")
    await receiver.register(app, "changes")
    site["/feed.xml"] = rss(*large(130))
    await app.add(site.url())
    await eventually(lambda: len(receiver.titles()) == 130)
    assert len(set(receiver.titles())) == 130
    assert 60_000 < max(len(seen.body) for seen in receiver.site.seen) <= 65_536
    first = receiver.messages()[0]["data"]
    rest = await (await app.http.get(f"/v1/changes?cursor={first['next_cursor']}")).json()
    assert [entry["title"] for entry in first["entries"] + rest["entries"]] == receiver.titles()


async def test_a_lone_entry_that_is_too_large_loses_its_files(app, site, receiver):
    await receiver.register(app, "changes")
    site["/feed.xml"] = rss("prima")
    await app.add(site.url())
    files = [[f"https://a.example/{n}{'🗞' * 2000}", "audio/mpeg", None] for n in range(10)]
    await app.db.execute("UPDATE entries SET enclosures = $1", json.dumps(files))
    await send_again(app)
    assert set(receiver.titles()) == {"prima"}
    assert max(len(seen.body) for seen in receiver.site.seen) <= 65_536


@pytest.mark.parametrize(
    ("code", "asked", "wait"),
    [(429, "1200", 1200), (503, "date", 900), (500, "soon", 1), (429, "9" * 400, 7 * 86400)],
    ids=["seconds", "date", "nonsense", "endless"],
)
async def test_retry_after_is_obeyed(app, site, receiver, followed, code, asked, wait):
    await receiver.register(app, "changes")
    asked = formatdate(time.time() + wait, usegmt=True) if asked == "date" else asked
    receiver.site["*"] = status(code, Retry_After=asked)
    await publish(app, site, "prima")
    failed = await state(app)
    waited = (failed.next_attempt_at - failed.last_error_at).total_seconds()
    assert waited == pytest.approx(wait, rel=0.05)
