"""Entries, and taking an article down."""

from aiohttp import web

from youfeed.admin import actions, overviews
from youfeed.db.paging import Paged, page_of
from youfeed.entries import takedowns
from youfeed.feeds import records
from youfeed.reading import timelines, types
from youfeed.web.dashboard import render
from youfeed.web.dashboard.overview import feeds_by_id
from youfeed.web.dashboard.render import ROWS, link
from youfeed.web.routing import Call, Routes

# Entries have no cheap count, so the list ends here. A search reaches older ones.
_MOST_LISTED = 500

routes = Routes()


@routes.add("GET", "/entries")
async def entry_list(call: Call) -> web.Response:
    feed = await records.resolve(call.db, call.text("feed")) if call.text("feed") else None
    query = types.Query(
        call.name("user") or None,
        feed.id if feed else None,
        call.text("q") or None,
        with_muted=True,
    )
    found, more = await timelines.timeline(call.db, query, _MOST_LISTED)
    shown = found[render.window(call).offset :][:ROWS]
    return render.page(
        call,
        "entries.html",
        entries=Paged(shown, len(found), is_exact=not more),
        feeds=await feeds_by_id(call, [entry.feed_id for entry in shown]),
    )


@routes.add("GET", "/takedowns")
async def takedown_list(call: Call) -> web.Response:
    listed = (await takedowns.takedowns(call.db))[::-1]
    return render.page(
        call, "takedowns.html", takedowns=page_of(listed, lambda t: t.url, render.window(call))
    )


@routes.add("GET", "/takedown", form_on=takedown_list)
async def ask_before_taking_down(call: Call) -> web.Response:
    return render.page(
        call, "takedown.html", preview=await actions.preview_takedown(call.db, await _article(call))
    )


@routes.add("POST", "/takedowns", form_on=takedown_list)
async def take_down(call: Call) -> web.Response:
    done = await actions.take_down(call.db, await _article(call), render.operator(call))
    if done.deleted_entries:
        return render.done(call, "/takedowns", done.sentence)
    return render.done(call, link("/takedown", url=done.url), done.sentence, warning=True)


@routes.add("POST", "/takedowns/undo")
async def undo(call: Call) -> web.Response:
    done = await actions.undo_takedown(call.db, call.text("url"), render.operator(call))
    notice = f"{done.url} comes back with the next poll of any feed that lists it."
    return render.done(call, "/takedowns", notice)


async def _article(call: Call) -> str:
    """A listed entry goes by its id, as its link may hold a token."""
    entry_id = call.number("entry")
    return await overviews.link_of(call.db, entry_id) if entry_id else call.text("url")
