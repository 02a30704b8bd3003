"""Signing in and out, and a reader's own settings and data."""

from urllib.parse import urlencode

from aiohttp import web

from youfeed.accounts import credentials
from youfeed.accounts.credentials import SessionKind, WrongPassword
from youfeed.alerts import alerts, removal
from youfeed.parsing.lists import write_opml
from youfeed.reading import following, selections, subscriptions
from youfeed.web import pages, sessions
from youfeed.web.me import render, undo
from youfeed.web.me.render import HOME
from youfeed.web.problems import Refusal
from youfeed.web.routing import Call, Routes

_SETTINGS = f"{HOME}/settings"
_LINES_NAMED = 20
_NEW_PASSWORD = pages.Flash("youfeed_password", f"{HOME}/password")

routes = Routes(HOME)


@routes.add("POST", "/sign-in")
async def sign_in(call: Call) -> web.Response:
    user = call.form.get("user", "")
    try:
        session = await sessions.sign_in(call, SessionKind.READER, user, call.text("password"))
    except (WrongPassword, Refusal) as error:
        call.problem = error
        return render.bare_page(call, "sign_in.html", typed=call.text("user"))
    if call.session:
        await credentials.sign_out(call.db, call.session)
    response = pages.go_to(render.here(call))
    sessions.READER.give(call, response, session)
    return response


@routes.add("POST", "/sign-out")
async def sign_out(call: Call) -> web.Response:
    response = pages.go_to(HOME)
    await sessions.READER.end(call, response)
    return response


@routes.add("POST", "/password")
async def new_password(call: Call) -> web.Response:
    await _confirm(call)
    password = await credentials.new_password(call.db, call.user)
    call.session = await sessions.sign_in(call, SessionKind.READER, call.user, password)
    response = pages.go_to(_NEW_PASSWORD.path)
    _NEW_PASSWORD.send(response, password, is_https=call.client.is_https)
    sessions.READER.give(call, response, call.session)
    return response


@routes.add("GET", "/password")
async def show_password(call: Call) -> web.Response:
    if not (password := _NEW_PASSWORD.text(call.request)):
        return pages.go_to(_SETTINGS)
    response = await render.page(call, "password.html", password=password)
    _NEW_PASSWORD.clear(call.request, response)
    return response


@routes.add("GET", "/data.json")
async def export(call: Call) -> web.Response:
    return await pages.user_data(call, call.user, "youfeed.json")


@routes.add("POST", "/erase")
async def erase(call: Call) -> web.Response:
    await _confirm(call)
    await call.app.user_data.erase(call.user)
    response = pages.go_to(f"{HOME}?done=erased")
    await sessions.READER.end(call, response)
    return response


@routes.add("GET", "/settings")
async def show(call: Call) -> web.Response:
    mutes = await selections.mutes(call.db, call.user)
    own = await alerts.list_alerts(call.db, call.user)
    return await render.page(call, "settings.html", user=call.user, mutes=mutes, alerts=own)


@routes.add("POST", "/alerts")
async def add_alert(call: Call) -> web.Response:
    await alerts.add_alert(call.db, call.user, call.text("q"), call.text("folder") or None)
    return pages.go_to(f"{_SETTINGS}?done=alert")


@routes.add("POST", "/alerts/remove")
async def remove_alert(call: Call) -> web.Response:
    removed = await removal.take_out(call.db, call.user, call.id("alert"))
    return await undo.offer(call, "alert-removed", _SETTINGS, **removed)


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


async def _confirm(call: Call) -> None:
    """A browser that was left signed in is not enough for what cannot be undone."""
    proof = await sessions.sign_in(call, SessionKind.READER, call.user, call.text("password"))
    await credentials.sign_out(call.db, proof)
