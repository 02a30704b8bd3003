"""Marking as read and saving."""

from aiohttp import web

from youfeed import users
from youfeed.server import pages
from youfeed.server.me.visit import Routes, Visit
from youfeed.server.v1 import cursors

routes = Routes()


@routes.post("/marks")
async def mark(visit: Visit) -> web.Response:
    db, user = visit.db, visit.user
    if read := visit.text("read"):
        await users.mark(db, user, visit.numbers("covers"), read=read == "1")
    if saved := visit.text("saved"):
        await users.mark(db, user, visit.numbers("entry"), saved=saved == "1")
    return await _marked(visit)


@routes.post("/read-all")
async def mark_all_read(visit: Visit) -> web.Response:
    """What has arrived since the page was made stays unread."""
    await users.mark_all_read(
        visit.db,
        visit.user,
        cursors.to_as_of(visit.text("as_of")),
        feed_id=visit.number("feed") if visit.text("feed") else None,
        folder=visit.text("folder") or None,
    )
    return await _marked(visit)


async def _marked(visit: Visit) -> web.Response:
    """The script keeps its page, and wants only the new counts."""
    if "X-In-Place" in visit.request.headers:
        return await visit.page("sections.html")
    return pages.go_to(visit.here)
