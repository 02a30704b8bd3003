"""Signing in and out, a new password, and taking one's data away."""

from aiohttp import web

from youfeed.display import to_json
from youfeed.server import pages, sessions
from youfeed.server.me.visit import HOME, Routes, Visit
from youfeed.server.problems import Refusal
from youfeed.server.services import USER_DATA
from youfeed.users import accounts
from youfeed.users.accounts import Kind, WrongPassword

_NEW_PASSWORD = pages.Flash("youfeed_password", f"{HOME}/password")

routes = Routes()


@routes.post("/sign-in")
async def sign_in(visit: Visit) -> web.Response:
    user = visit.form.get("user", "")
    try:
        session = await sessions.sign_in(visit.request, Kind.READER, user, visit.text("password"))
    except (WrongPassword, Refusal) as error:
        return visit.bare_page("sign_in.html", error=error, typed=visit.text("user"))
    if visit.session:
        await accounts.sign_out(visit.db, visit.session)
    response = pages.go_to(visit.here)
    sessions.READER.give(visit.request, response, session)
    return response


@routes.post("/sign-out")
async def sign_out(visit: Visit) -> web.Response:
    response = pages.go_to(HOME)
    await sessions.READER.end(visit.request, response)
    return response


@routes.post("/password")
async def new_password(visit: Visit) -> web.Response:
    await _confirm(visit)
    password = await accounts.new_password(visit.db, visit.user)
    visit.session = await sessions.sign_in(visit.request, Kind.READER, visit.user, password)
    response = pages.go_to(_NEW_PASSWORD.path)
    _NEW_PASSWORD.send(response, password, is_https=sessions.client_of(visit.request).is_https)
    sessions.READER.give(visit.request, response, visit.session)
    return response


@routes.get("/password")
async def show_password(visit: Visit) -> web.Response:
    if not (password := _NEW_PASSWORD.text(visit.request)):
        return pages.go_to(f"{HOME}/settings")
    response = await visit.page("password.html", password=password)
    _NEW_PASSWORD.clear(visit.request, response)
    return response


@routes.get("/data.json")
async def export(visit: Visit) -> web.Response:
    return web.json_response(
        text=to_json(await visit.request.app[USER_DATA].export(visit.user), indent=2),
        headers={"Content-Disposition": 'attachment; filename="youfeed.json"'},
    )


@routes.post("/erase")
async def erase(visit: Visit) -> web.Response:
    await _confirm(visit)
    await visit.request.app[USER_DATA].erase(visit.user)
    response = pages.go_to(f"{HOME}?done=erased")
    await sessions.READER.end(visit.request, response)
    return response


async def _confirm(visit: Visit) -> None:
    """A browser that was left signed in is not enough for what cannot be undone."""
    password = visit.text("password")
    proof = await sessions.sign_in(visit.request, Kind.READER, visit.user, password)
    await accounts.sign_out(visit.db, proof)
