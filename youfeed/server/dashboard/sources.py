"""Adding sites and feeds, one at a time or as a list."""

from typing import Any

from aiohttp import web

from youfeed import users
from youfeed.display import count
from youfeed.errors import FormatError
from youfeed.feeds.types import Candidate
from youfeed.fetch.rules.failures import Remembered
from youfeed.formats.lists import opml
from youfeed.server.context import Call
from youfeed.server.dashboard import render
from youfeed.server.dashboard.feeds import source_of
from youfeed.server.dashboard.render import download
from youfeed.server.dashboard.users import user_in
from youfeed.server.routing import Routes
from youfeed.threads import compute
from youfeed.users import lists

routes = Routes()


@routes.add("GET", "/add")
@routes.add("GET", "/import")
async def add_page(call: Call) -> web.Response:
    return _page(call)


@routes.add("POST", "/add", form_on=add_page)
async def add(call: Call) -> web.Response:
    source, fresh = await source_of(call), bool(call.text("fresh"))
    user = await user_in(call, "user", users.ADMIN)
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
    user = None if call.text("only_list") else await user_in(call, "owner", users.ADMIN)
    body = call.upload or call.form.get("list", "").encode(errors="replace")
    listed = await compute(lambda: lists.read(body, "The list"), is_heavy=True)
    if not listed.found:
        raise FormatError("The list holds no web address: give OPML, CSV or one URL a line.")
    result = await lists.store(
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
    followed = await users.export(call.db, call.name("user") or None)
    body = await compute(lambda: opml.write(followed), is_heavy=True)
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
