"""Muting words, and showing what they hide."""

from dataclasses import replace

from aiohttp import web

from youfeed.entries import search
from youfeed.errors import UsageError
from youfeed.reading import selections, timelines
from youfeed.reading.types import MAX_COUNT, Query
from youfeed.web.me import render, undo
from youfeed.web.me.render import HOME
from youfeed.web.pages import link
from youfeed.web.problems import Refusal
from youfeed.web.routing import Call, Routes

_SHOWN = 30
_SETTINGS = f"{HOME}/settings"

routes = Routes(HOME)


@routes.add("POST", "/mutes")
async def mute(call: Call) -> web.Response:
    search.check_kept(call.text("q"))
    wanted = list(filter(None, search.as_meant(call.text("q"))))
    if not wanted or not all(search.parse(q).alternatives for q in wanted):
        raise UsageError("That would hide nothing: name a word to mute.")
    before = await selections.mutes(call.db, call.user)
    try:
        after = await selections.set_mutes(call.db, call.user, [*before, *wanted])
    except selections.OnlyExcludes as error:
        raise Refusal(422, "only_excludes", error.message) from None
    together = " OR ".join(wanted)
    address = link(f"{HOME}/muted", q=together) if len(together) <= search.MAX_LENGTH else _SETTINGS
    return await undo.offer(call, "muted", address, queries=after[len(before) :])


@routes.add("POST", "/mutes/remove")
async def unmute(call: Call) -> web.Response:
    removed = await undo.unmute(call.db, call.user, [call.text("q")])
    return await undo.offer(call, "unmuted", _SETTINGS, queries=removed)


@routes.add("GET", "/muted")
async def show_hidden(call: Call) -> web.Response:
    q, folder = call.text("q"), call.text("folder") or None
    query = Query(call.user, search=q, folder=folder, fold=True)
    ids = await hidden(call, query, MAX_COUNT) if q else []
    newest = await timelines.with_marks(call.db, call.user, ids[:_SHOWN])
    cards = await render.of_entries(call.db, call.user, newest)
    return await render.page(call, "muted.html", q=q, total=len(ids), cards=cards)


async def hidden(call: Call, query: Query, among: int) -> list[int]:
    """Of the first so many entries that the query has without mutes, those that mutes hide."""
    if not await selections.mutes(call.db, call.user):
        return []
    found, _ = await timelines.entry_ids(call.db, replace(query, with_muted=True), among)
    shown = await timelines.matching(call.db, query, found)
    return [entry_id for entry_id in found if entry_id not in shown]
