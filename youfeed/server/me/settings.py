"""Mutes, alerts, and lists of sources going in and out."""

from aiohttp import web

from youfeed import alerts, users
from youfeed.formats.lists import opml
from youfeed.server import pages
from youfeed.server.context import Call
from youfeed.server.me import render
from youfeed.server.me.render import HOME
from youfeed.server.routing import Routes
from youfeed.users import lists

_SETTINGS = f"{HOME}/settings"

routes = Routes(HOME)


@routes.add("GET", "/settings")
async def show(call: Call) -> web.Response:
    db, user = call.db, call.user
    return await render.page(
        call,
        "settings.html",
        user=user,
        mutes=await users.mutes(db, user),
        alerts=await alerts.list_alerts(db, user),
    )


@routes.add("POST", "/mutes")
async def mute(call: Call) -> web.Response:
    muted = await users.mutes(call.db, call.user)
    await users.set_mutes(call.db, call.user, [*muted, call.text("q")])
    return pages.go_to(f"{_SETTINGS}?done=muted")


@routes.add("POST", "/mutes/remove")
async def unmute(call: Call) -> web.Response:
    muted = await users.mutes(call.db, call.user)
    await users.set_mutes(call.db, call.user, [q for q in muted if q != call.text("q")])
    return pages.go_to(f"{_SETTINGS}#mutes")


@routes.add("POST", "/alerts")
async def add_alert(call: Call) -> web.Response:
    await alerts.add_alert(call.db, call.user, call.text("q"), call.text("folder") or None)
    return pages.go_to(f"{_SETTINGS}?done=alert")


@routes.add("POST", "/alerts/remove")
async def remove_alert(call: Call) -> web.Response:
    await alerts.remove_alert(call.db, call.user, call.id("alert"))
    return pages.go_to(f"{_SETTINGS}#alerts")


@routes.add("POST", "/import")
async def import_sources(call: Call) -> web.Response:
    result = await lists.import_own(call.db, call.settings, call.user, call.upload)
    done = "partly-imported" if result["skipped"] else "imported"
    return pages.go_to(f"{HOME}/sources?done={done}")


@routes.add("GET", "/sources.opml")
async def export_sources(call: Call) -> web.Response:
    return web.Response(
        body=opml.write(await users.export(call.db, call.user)),
        content_type="text/x-opml",
        charset="utf-8",
        headers={"Content-Disposition": 'attachment; filename="youfeed.opml"'},
    )
