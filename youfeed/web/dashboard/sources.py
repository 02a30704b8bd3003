"""Adding and checking sites and feeds."""

from contextlib import suppress
from typing import Any

from aiohttp import web

from youfeed.display import count
from youfeed.errors import FetchError, FormatError
from youfeed.feeds import holds, records
from youfeed.feeds.types import Candidate
from youfeed.fetch.failures import Remembered
from youfeed.parsing.lists import write_opml
from youfeed.reading import following, subscriptions, types
from youfeed.threads import compute
from youfeed.urls import Url, readings
from youfeed.web.dashboard import render
from youfeed.web.dashboard.feeds import source_of
from youfeed.web.dashboard.render import download
from youfeed.web.dashboard.users import user_in
from youfeed.web.routing import Call, Routes

routes = Routes()


@routes.add("GET", "/add")
@routes.add("GET", "/import")
async def add_page(call: Call) -> web.Response:
    return _page(call)


@routes.add("POST", "/add", form_on=add_page)
async def add(call: Call) -> web.Response:
    source, fresh = await source_of(call), bool(call.text("fresh"))
    user = await user_in(call, "user", types.ADMIN)
    with call.server.tasks.place_for(source):
        if call.text("look"):
            found, memory = await call.app.discovery.discover(source, fresh=fresh)
            return _page(call, found, remark=memory and memory.in_words(call.db.now()))
        followed = await call.app.following.add(
            user,
            source,
            sitemap=bool(call.text("sitemap")),
            fresh=fresh,
            publish=bool(call.text("publish")),
        )
    entries = count(followed.new_entries, "new entry", "new entries")
    notice = f"{user} {'now' if followed.is_new else 'already'} follows it: {entries}."
    notice += " It is listed." if followed.feed.listed else " It is unlisted."
    if followed.delay:
        notice += f" It is unchecked until its first poll. {followed.delay}."
    if followed.others:
        return _page(call, followed.others, added=followed.feed, remark=notice)
    return render.done(call, f"/feeds/{followed.feed.id}", notice)


@routes.add("POST", "/import", form_on=add_page)
async def import_list(call: Call) -> web.Response:
    user = None if call.text("only_list") else await user_in(call, "owner", types.ADMIN)
    body = call.upload or call.form.get("list", "").encode(errors="replace")
    listed = await compute(lambda: following.read_import(body, "The list"), is_heavy=True)
    if not listed.found:
        raise FormatError("The list holds no web address: give OPML, CSV or one URL a line.")
    result = await following.store_import(
        call.db,
        call.settings,
        user,
        listed,
        by_operator=True,
        publish=bool(call.text("publish_all")),
    )
    return _page(call, imported=result, skipped=listed.skipped)


@routes.add("GET", "/export.opml")
async def export(call: Call) -> web.Response:
    followed = await subscriptions.export(call.db, call.name("user") or None)
    body = await compute(lambda: write_opml(followed), is_heavy=True)
    return download(body, "feeds.opml", "text/x-opml")


def _page(call: Call, found: list[Candidate] | None = None, **more: Any) -> web.Response:
    return render.page(
        call,
        "add.html",
        found=found,
        is_remembered=isinstance(call.problem, Remembered),
        has_sitemap=getattr(call.problem, "has_sitemap", False),
        **more,
    )


@routes.add("GET", "/check")
async def check_page(call: Call) -> web.Response:
    return render.page(call, "check.html", result=None)


@routes.add("POST", "/check", form_on=check_page)
async def check(call: Call) -> web.Response:
    auditor, source = call.app.auditor, await source_of(call)
    with call.server.tasks.place_for(source):
        if call.text("refresh"):
            with suppress(FetchError):  # The check meets it too, and makes a finding of it.
                await auditor.robots([source], refresh=True)
        ignore_robots = bool(call.text("ignore_robots"))
        result = await auditor.check(source, ignore_robots=ignore_robots, fresh=True)
    url = Url.parse(result["url"])
    known = await records.by_url(call.db, readings(source)[0])
    return render.page(
        call,
        "check.html",
        result=result,
        host=url.host,
        holds=await holds.held_hosts(call.db, url.host),
        feed_id=known and known.id,
    )
