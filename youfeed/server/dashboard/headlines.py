"""Entries, and taking an article down."""

from aiohttp import web

from youfeed import admin, entries, feeds, users
from youfeed.admin import takedowns
from youfeed.db.paging import Paged, page_of
from youfeed.server.dashboard.overview import feeds_by_id
from youfeed.server.dashboard.view import ROWS, Routes, View, link

# Entries have no cheap count, so the list ends here. A search reaches older ones.
_MOST_LISTED = 500

routes = Routes()


@routes.get("/entries")
async def entry_list(view: View) -> web.Response:
    feed = await feeds.resolve(view.db, view.value("feed")) if view.value("feed") else None
    query = users.Query(
        view.value("user") or None,
        feed.id if feed else None,
        view.value("q") or None,
        with_muted=True,
    )
    found, more = await users.timeline(view.db, query, _MOST_LISTED)
    shown = found[view.window.offset :][:ROWS]
    return view.page(
        "entries.html",
        entries=Paged(shown, len(found), is_exact=not more),
        feeds=await feeds_by_id(view, [entry.feed_id for entry in shown]),
    )


@routes.get("/takedowns")
async def takedown_list(view: View) -> web.Response:
    listed = (await entries.takedowns(view.db))[::-1]
    return view.page("takedowns.html", takedowns=page_of(listed, lambda t: t.url, view.window))


@routes.get("/takedown", form_on=takedown_list)
async def ask_before_taking_down(view: View) -> web.Response:
    return view.page(
        "takedown.html", preview=await takedowns.preview(view.db, await _article(view))
    )


@routes.post("/takedowns", form_on=takedown_list)
async def take_down(view: View) -> web.Response:
    done = await takedowns.take_down(view.db, await _article(view), view.operator)
    if done.deleted_entries:
        return view.done("/takedowns", done.sentence)
    return view.done(link("/takedown", url=done.url), done.sentence, warning=True)


@routes.post("/takedowns/undo")
async def undo(view: View) -> web.Response:
    done = await takedowns.undo(view.db, view.value("url"), view.operator)
    notice = f"{done.url} comes back with the next poll of any feed that lists it."
    return view.done("/takedowns", notice)


async def _article(view: View) -> str:
    """A listed entry goes by its id, as its link may hold a token."""
    entry_id = view.number("entry")
    return await admin.link_of(view.db, entry_id) if entry_id else view.value("url")
