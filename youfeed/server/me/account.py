"""Signing in and out, a new password, and taking one's data away."""

from aiohttp import web

from youfeed.display import to_json
from youfeed.server import pages, sessions
from youfeed.server.context import Call
from youfeed.server.me import render
from youfeed.server.me.render import HOME
from youfeed.server.problems import Refusal
from youfeed.server.routing import Routes
from youfeed.users import accounts
from youfeed.users.accounts import Kind, WrongPassword

_NEW_PASSWORD = pages.Flash("youfeed_password", f"{HOME}/password")

routes = Routes(HOME)


@routes.add("POST", "/sign-in")
async def sign_in(call: Call) -> web.Response:
    user = call.form.get("user", "")
    try:
        session = await sessions.sign_in(call, Kind.READER, user, call.text("password"))
    except (WrongPassword, Refusal) as error:
        return render.bare_page(call, "sign_in.html", error=error, typed=call.text("user"))
    if call.session:
        await accounts.sign_out(call.db, call.session)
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
    password = await accounts.new_password(call.db, call.user)
    call.session = await sessions.sign_in(call, Kind.READER, call.user, password)
    response = pages.go_to(_NEW_PASSWORD.path)
    _NEW_PASSWORD.send(response, password, is_https=call.client.is_https)
    sessions.READER.give(call, response, call.session)
    return response


@routes.add("GET", "/password")
async def show_password(call: Call) -> web.Response:
    if not (password := _NEW_PASSWORD.text(call.request)):
        return pages.go_to(f"{HOME}/settings")
    response = await render.page(call, "password.html", password=password)
    _NEW_PASSWORD.clear(call.request, response)
    return response


@routes.add("GET", "/data.json")
async def export(call: Call) -> web.Response:
    return web.json_response(
        text=to_json(await call.app.user_data.export(call.user), indent=2),
        headers={"Content-Disposition": 'attachment; filename="youfeed.json"'},
    )


@routes.add("POST", "/erase")
async def erase(call: Call) -> web.Response:
    await _confirm(call)
    await call.app.user_data.erase(call.user)
    response = pages.go_to(f"{HOME}?done=erased")
    await sessions.READER.end(call, response)
    return response


async def _confirm(call: Call) -> None:
    """A browser that was left signed in is not enough for what cannot be undone."""
    password = call.text("password")
    proof = await sessions.sign_in(call, Kind.READER, call.user, password)
    await accounts.sign_out(call.db, proof)
