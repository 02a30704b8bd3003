"""A reader's own settings and data."""

from urllib.parse import urlencode

from aiohttp import web

from youfeed.parsing.lists import write_opml
from youfeed.reading import following, selections, subscriptions
from youfeed.web import pages
from youfeed.web.me import render
from youfeed.web.me.render import HOME
from youfeed.web.routing import Call, Routes

_LINES_NAMED = 20

routes = Routes(HOME)


@routes.add("GET", "/data.json")
async def export(call: Call) -> web.Response:
    return await pages.user_data(call, call.user, "youfeed.json")


@routes.add("GET", "/settings")
async def show(call: Call) -> web.Response:
    mutes = await selections.mutes(call.db, call.user)
    return await render.page(call, "settings.html", user=call.user, mutes=mutes)


@routes.add("POST", "/import")
async def import_sources(call: Call) -> web.Response:
    result = await following.import_own(call.db, call.settings, call.user, call.upload)
    told = {name: result[name] for name in ("followed", "already_followed", "updated")}
    lines = [skipped["line"] for skipped in result["skipped"]]
    told |= {"skipped": len(lines), "lines": " ".join(map(str, lines[:_LINES_NAMED]))}
    return pages.go_to(f"{HOME}/sources?{urlencode(told)}")


@routes.add("GET", "/sources.opml")
async def export_sources(call: Call) -> web.Response:
    followed = await subscriptions.export(call.db, call.user)
    return pages.download(write_opml(followed), "youfeed.opml", "text/x-opml")
