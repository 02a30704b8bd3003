"""Mutes, alerts, and lists of sources going in and out."""

from aiohttp import web

from youfeed import alerts, users
from youfeed.formats.lists import opml
from youfeed.server import pages
from youfeed.server.me.visit import HOME, Routes, Visit
from youfeed.server.v1.subscriptions import import_list

_SETTINGS = f"{HOME}/settings"

routes = Routes()


@routes.get("/settings")
async def show(visit: Visit) -> web.Response:
    db, user = visit.db, visit.user
    return await visit.page(
        "settings.html",
        user=user,
        mutes=await users.mutes(db, user),
        alerts=await alerts.list_alerts(db, user),
    )


@routes.post("/mutes")
async def mute(visit: Visit) -> web.Response:
    muted = await users.mutes(visit.db, visit.user)
    await users.set_mutes(visit.db, visit.user, [*muted, visit.text("q")])
    return pages.go_to(f"{_SETTINGS}?done=muted")


@routes.post("/mutes/remove")
async def unmute(visit: Visit) -> web.Response:
    muted = await users.mutes(visit.db, visit.user)
    await users.set_mutes(visit.db, visit.user, [q for q in muted if q != visit.text("q")])
    return pages.go_to(f"{_SETTINGS}#mutes")


@routes.post("/alerts")
async def add_alert(visit: Visit) -> web.Response:
    await alerts.add_alert(visit.db, visit.user, visit.text("q"), visit.text("folder") or None)
    return pages.go_to(f"{_SETTINGS}?done=alert")


@routes.post("/alerts/remove")
async def remove_alert(visit: Visit) -> web.Response:
    await alerts.remove_alert(visit.db, visit.user, visit.number("alert"))
    return pages.go_to(f"{_SETTINGS}#alerts")


@routes.post("/import")
async def import_sources(visit: Visit) -> web.Response:
    result = await import_list(visit.request.app, visit.user, visit.upload)
    done = "partly-imported" if result["skipped"] else "imported"
    return pages.go_to(f"{HOME}/sources?done={done}")


@routes.get("/sources.opml")
async def export_sources(visit: Visit) -> web.Response:
    return web.Response(
        body=opml.write(await users.export(visit.db, visit.user)),
        content_type="text/x-opml",
        charset="utf-8",
        headers={"Content-Disposition": 'attachment; filename="youfeed.opml"'},
    )
