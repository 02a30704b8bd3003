"""Making, copying and revoking feeds of one's own."""

from contextlib import suppress

from aiohttp import web

from youfeed.errors import NotFound
from youfeed.reading import outfeeds
from youfeed.web import pages
from youfeed.web.me import render
from youfeed.web.routing import Call, Routes

_PAGE = f"{render.HOME}/outfeeds"

routes = Routes(_PAGE)


@routes.add("GET", "")
async def show(call: Call) -> web.Response:
    own = await outfeeds.listing(call.db, call.user)
    return await render.page(call, "outfeeds.html", outfeeds=own, here=_PAGE)


@routes.add("POST", "", form_on=show)
async def add(call: Call) -> web.Response:
    title, folder, q = map(call.text, ("title", "folder", "q"))
    made = await outfeeds.add(call.db, call.user, title, folder, q, reuse=True)
    return pages.go_to(f"{_PAGE}#outfeed-{made.id}")


@routes.add("POST", "/remove")
async def revoke(call: Call) -> web.Response:
    with suppress(NotFound):  # The form was sent twice.
        await outfeeds.revoke(call.db, call.user, call.id("outfeed"))
    return pages.go_to(f"{_PAGE}?done=revoked")
