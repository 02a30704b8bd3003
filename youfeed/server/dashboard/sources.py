"""Adding sites and feeds, one at a time or as a list."""

from typing import Any

from aiohttp import web

from youfeed import users
from youfeed.display import count
from youfeed.errors import FormatError
from youfeed.feeds.search import SITEMAP_ADVICE
from youfeed.feeds.types import Candidate
from youfeed.fetch.rules.failures import Remembered
from youfeed.formats.lists import opml
from youfeed.server.dashboard.feeds import source_of
from youfeed.server.dashboard.users import user_in
from youfeed.server.dashboard.view import Routes, View, download
from youfeed.server.services import DISCOVERY, FOLLOWING
from youfeed.server.tasks import TASKS
from youfeed.threads import compute
from youfeed.users import lists

routes = Routes()


@routes.get("/add")
@routes.get("/import")
async def add_page(view: View) -> web.Response:
    return _page(view)


@routes.post("/add", form_on=add_page)
async def add(view: View) -> web.Response:
    source, fresh = await source_of(view), bool(view.value("fresh"))
    user = await user_in(view, "user", users.ADMIN)
    with view.app[TASKS].place_for(source):
        if view.value("look"):
            found, memory = await view.app[DISCOVERY].discover(source, fresh=fresh)
            return _page(view, found, remark=memory and memory.in_words(view.db.now()))
        followed = await view.app[FOLLOWING].add(
            user,
            source,
            sitemap=bool(view.value("sitemap")),
            fresh=fresh,
            publish=bool(view.value("publish")),
        )
    entries = count(followed.new_entries, "new entry", "new entries")
    notice = f"{user} {'now' if followed.is_new else 'already'} follows it: {entries}."
    notice += " It is listed." if followed.feed.listed else " It is unlisted."
    if followed.delay:
        notice += f" It is unchecked until its first poll. {followed.delay}."
    if followed.others:
        return _page(view, followed.others, added=followed.feed, remark=notice)
    return view.done(f"/feeds/{followed.feed.id}", notice)


@routes.post("/import", form_on=add_page)
async def import_list(view: View) -> web.Response:
    user = None if view.value("only_list") else await user_in(view, "owner", users.ADMIN)
    body = view.upload or view.form.get("list", "").encode(errors="replace")
    listed = await compute(lambda: lists.read(body, "The list"), is_heavy=True)
    if not listed.found:
        raise FormatError("The list holds no web address: give OPML, CSV or one URL a line.")
    result = await lists.store(
        view.db,
        view.settings,
        user,
        listed,
        by_operator=True,
        publish=bool(view.value("publish_all")),
    )
    return _page(view, imported=result, skipped=listed.skipped)


@routes.get("/export.opml")
async def export(view: View) -> web.Response:
    followed = await users.export(view.db, view.value("user") or None)
    body = await compute(lambda: opml.write(followed), is_heavy=True)
    return download(body, "feeds.opml", "text/x-opml")


def _page(view: View, found: list[Candidate] | None = None, **more: Any) -> web.Response:
    return view.page(
        "add.html",
        found=found,
        is_remembered=isinstance(view.problem, Remembered),
        has_sitemap=SITEMAP_ADVICE in str(view.problem),
        **more,
    )
