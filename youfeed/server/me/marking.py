"""Marking as read and saving."""

from aiohttp import web

from youfeed import users
from youfeed.server import cursors, pages
from youfeed.server.context import Call
from youfeed.server.me import render
from youfeed.server.me.render import HOME
from youfeed.server.routing import Routes

routes = Routes(HOME)


@routes.add("POST", "/marks")
async def mark(call: Call) -> web.Response:
    db, user = call.db, call.user
    if read := call.text("read"):
        await users.mark(db, user, call.ids("covers"), read=read == "1")
    if saved := call.text("saved"):
        await users.mark(db, user, call.ids("entry"), saved=saved == "1")
    return await _marked(call)


@routes.add("POST", "/read-all")
async def mark_all_read(call: Call) -> web.Response:
    """What has arrived since the page was made stays unread."""
    await users.mark_all_read(
        call.db,
        call.user,
        cursors.to_as_of(call.text("as_of")),
        feed_id=call.id("feed") if call.text("feed") else None,
        folder=call.text("folder") or None,
    )
    return await _marked(call)


async def _marked(call: Call) -> web.Response:
    """The script keeps its page, and wants only the new counts."""
    if "X-In-Place" in call.request.headers:
        return await render.page(call, "sections.html")
    return pages.go_to(render.here(call))
