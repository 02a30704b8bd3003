"""Signing in and out, invitations, a new password, and deleting the account."""

import hmac

from aiohttp import web

from youfeed.accounts import credentials, invitations, passwords
from youfeed.accounts.credentials import Session, SessionKind, WrongPassword
from youfeed.accounts.invitations import InvitationOver
from youfeed.display import MINUTE
from youfeed.web import pages, sessions
from youfeed.web.me import render
from youfeed.web.me.render import HOME
from youfeed.web.problems import Refusal
from youfeed.web.routing import Call, Routes

# It outlasts a reload, which may come before the reader has copied it.
_NEW_PASSWORD = pages.Flash("youfeed_password", f"{HOME}/password", 15 * MINUTE)

routes = Routes(HOME)
# These need no session.
doors = Routes()


@doors.add("GET", f"{HOME}/switch")
async def switch(call: Call) -> web.Response:
    """Where the script takes a sign-in link that is opened by one who is signed in."""
    return render.bare_page(call, "sign_in.html", typed="", here=HOME)


@doors.add("POST", f"{HOME}/sign-in")
async def sign_in(call: Call) -> web.Response:
    user = call.form.get("user", "")
    try:
        session = await sessions.sign_in(call, SessionKind.READER, user, call.exact("password"))
    except (WrongPassword, Refusal) as error:
        call.problem = error
        return render.bare_page(call, "sign_in.html", typed=call.text("user"))
    return await _let_in(call, session, render.here(call))


@doors.add("GET", f"{invitations.PATH}/{{secret}}")
async def invitation(call: Call) -> web.Response:
    try:
        user = await invitations.invited(call.db, call.exact("secret"))
    except InvitationOver as error:
        # Perhaps by this very reader, whose password then works here.
        call.problem = error
        return render.bare_page(call, "sign_in.html", typed="", here=HOME)
    here, shortest = call.request.path, passwords.SHORTEST
    return render.bare_page(call, "invitation.html", user=user, here=here, shortest=shortest)


@doors.add("POST", f"{invitations.PATH}/{{secret}}", form_on=invitation)
async def accept(call: Call) -> web.Response:
    password = call.form.get("password", "")
    session = await invitations.accept(call.db, call.exact("secret"), password)
    return await _let_in(call, session, HOME)


@routes.add("POST", "/sign-out")
async def sign_out(call: Call) -> web.Response:
    return await _let_out(call, HOME)


@routes.add("POST", "/password")
async def new_password(call: Call) -> web.Response:
    """The same form sent again leads to the same password, as its first answer may be lost.

    For that, this browser stays signed in. Only who has its session, its form and the old password
    can have the new one told again.
    """
    assert call.session
    user, token = call.user, call.session.token
    form = repr(("password", token, call.exact("once"), call.exact("password")))
    password = credentials.generated(
        hmac.digest(call.server.token.encode(), form.encode(), "sha256")
    )
    if not await credentials.has_password(call.db, user, password):
        await _confirm(call)
        await credentials.replace_password(call.db, user, password, kept_token=token)
    response = pages.go_to(_NEW_PASSWORD.path)
    _NEW_PASSWORD.send(response, password, is_https=call.client.is_https)
    return response


@routes.add("GET", "/password")
async def show_password(call: Call) -> web.Response:
    """Not one that has been replaced, or that another reader made in this browser."""
    password = _NEW_PASSWORD.text(call.request)
    if not await credentials.has_password(call.db, call.user, password):
        return pages.go_to(f"{HOME}/settings")
    return await render.page(call, "password.html", password=password)


@routes.add("POST", "/password/kept")
async def forget_password(call: Call) -> web.Response:
    response = pages.go_to(HOME)
    _NEW_PASSWORD.clear(call.request, response)
    return response


@routes.add("POST", "/erase")
async def erase(call: Call) -> web.Response:
    await _confirm(call)
    await call.app.user_data.erase(call.user)
    return await _let_out(call, f"{HOME}?done=erased")


async def _let_in(call: Call, session: Session, path: str) -> web.Response:
    if call.session:
        await credentials.sign_out(call.db, call.session)
    response = pages.go_to(path)
    sessions.READER.give(call, response, session)
    return response


async def _let_out(call: Call, path: str) -> web.Response:
    response = pages.go_to(path)
    await sessions.READER.end(call, response)
    response.del_cookie(_NEW_PASSWORD.cookie, path=_NEW_PASSWORD.path)
    return response


async def _confirm(call: Call) -> None:
    """A browser that was left signed in is not enough for what cannot be undone.

    A reader whom the proxy names may have no password, so there the proxy's word does.
    """
    if not sessions.vouched_for(call):
        proof = await sessions.sign_in(call, SessionKind.READER, call.user, call.exact("password"))
        await credentials.sign_out(call.db, proof)
