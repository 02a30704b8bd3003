"""Signing an app in, and knowing it again by its token."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from youfeed.errors import NotFound, YoufeedError
from youfeed.server import problems, sessions
from youfeed.server.greader.calls import API, FORM, MAX_BODY, SESSION, Form, Routes, failure
from youfeed.server.overload import Traffic
from youfeed.server.problems import Refusal
from youfeed.server.routing import MAX_JSON_BODY, Guard, json_response
from youfeed.server.services import DB, SHEDDER
from youfeed.users.accounts import Kind, Session, WrongPassword

_AUTHORIZATION = re.compile(r"GoogleLogin\s+auth=\"?([^\s\"]+)", re.IGNORECASE)
# With the token in the body, it is read before we know who sent it.
_MAX_STRANGERS_BODY = 128 * 1024
# What FeedMe and Reeder send in place of an edit token.
_NO_EDIT_TOKEN = ("", "x")

login_routes, reads, unknown = Routes(), Routes(), Routes()


@login_routes.call("/accounts/ClientLogin")
async def client_login(request: web.Request) -> web.Response:
    try:
        form = await Form.read(request, MAX_JSON_BODY)
        session = await sessions.sign_in(request, Kind.APP, form.get("Email"), form.get("Passwd"))
    except WrongPassword as error:
        return _failure(request, Refusal(401, error.code, "Error=BadAuthentication\n"))
    except YoufeedError as error:
        return _failure(request, error)
    tokens = dict.fromkeys(("SID", "LSID", "Auth"), session.token)
    if form.get("output") == "json":
        return json_response(tokens)
    return web.Response(text="".join(f"{name}={token}\n" for name, token in tokens.items()))


def guard(traffic: Traffic) -> Guard:
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            session, form = await _authenticate(request)

            async def work() -> web.StreamResponse:
                request[SESSION], request[FORM] = session, form or await _read(request, session)
                return await handler(request)

            return await request.app[SHEDDER].serve(work, traffic, session.user)
        except YoufeedError as error:
            return _failure(request, error)

    return admit


@reads.call(f"{API}/token")
async def edit_token(request: web.Request) -> web.Response:
    """The session's own token, as with Miniflux. No cookie opens a call, so none can be forged."""
    return web.Response(text=request[SESSION].token)


@reads.call(f"{API}/user-info")
async def user_info(request: web.Request) -> web.Response:
    fields = ("userId", "userName", "userProfileId", "userEmail")
    return json_response(dict.fromkeys(fields, request[SESSION].user))


@unknown.call("/reader/{rest:.*}")
async def unknown_call(_: web.Request) -> web.Response:
    """Without this route it would be a 401, which an app takes for the end of its session."""
    raise NotFound("youfeed does not have this call of the Google Reader API.")


async def _authenticate(request: web.Request) -> tuple[Session, Form | None]:
    header = _AUTHORIZATION.match(request.headers.get("Authorization", ""))
    if not header:
        form = await Form.read(request, _MAX_STRANGERS_BODY)
        return await _session(request, form.get("T") if request.method == "POST" else ""), form
    return await _session(request, header[1]), None


async def _read(request: web.Request, session: Session) -> Form:
    form = await Form.read(request, MAX_BODY)
    # An app may sign in again and keep the edit token that it had.
    is_plain = (token := form.get("T").strip()) in (*_NO_EDIT_TOKEN, session.token)
    if not is_plain and (await _session(request, token)).user != session.user:
        raise _unauthorized()
    return form


async def _session(request: web.Request, token: str) -> Session:
    if token and (session := await sessions.find(request, Kind.APP, token)):
        return session
    raise _unauthorized()


def _unauthorized() -> Refusal:
    return Refusal(401, "unauthorized", "Unauthorized")


def _failure(request: web.Request, error: YoufeedError) -> web.Response:
    return failure(problems.document(error, request.app[DB].now()))
