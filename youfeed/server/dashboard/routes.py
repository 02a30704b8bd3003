"""All the dashboard's routes, and the guard that lets an operator at them."""

import re
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from youfeed.admin.types import Scope
from youfeed.errors import DatabaseUnavailable, NotFound, YoufeedError
from youfeed.server import access, pages, sessions
from youfeed.server.dashboard import (
    blocking,
    checks,
    feed_actions,
    feeds,
    headlines,
    hosts,
    integrations,
    overview,
    sources,
    users,
)
from youfeed.server.dashboard.view import VIEW, Routes, View
from youfeed.server.overload import Traffic
from youfeed.server.problems import Refusal
from youfeed.server.services import SHEDDER
from youfeed.server.v1.subscriptions import MAX_LIST_BODY
from youfeed.users.accounts import WrongPassword

_TOPICS = (
    *(overview, feeds, feed_actions, sources, checks, hosts, blocking),
    *(headlines, users, integrations),
)
# A browser takes "//" and "/\" for the start of another site's address.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_OF_PROGRAMS = ("/v1/", "/reader/", "/accounts/", "/.well-known/")

routes = Routes(route for topic in _TOPICS for route in topic.routes)


async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Lets in those who are signed in or bear the token, and shows errors as pages."""
    view = request[VIEW] = View(request)
    is_signing_in = request.path == "/sign-in"
    try:
        if scope := await access.scope_of(request):
            access.require(Scope.ADMIN, scope)
        elif not is_signing_in:
            view.session = await sessions.OPERATOR.session(request)
            if not view.session:
                return _sign_in_form(view, _destination(request))
        if request.method == "POST":
            if request.content_type == "multipart/form-data" and not is_signing_in:
                view.form, view.upload = await sessions.read_upload(request, MAX_LIST_BODY)
            else:
                view.form = await sessions.read_form(request)
            if view.session:
                sessions.check_form_key(view.session, view.form.get("key", ""))
        work = partial(handler, request)
        return await request.app[SHEDDER].serve(work, Traffic.of(request), is_timed=False)
    except YoufeedError as error:
        view.problem = error
        is_outage = isinstance(error, DatabaseUnavailable)
        return view.page("error.html", is_outage=is_outage, back=_destination(request))


def is_browsing(request: web.Request) -> bool:
    wants_a_page = request.method == "GET" and "text/html" in request.headers.get("Accept", "")
    return wants_a_page and not request.path.startswith(_OF_PROGRAMS)


async def elsewhere(request: web.Request) -> web.StreamResponse:
    """For a browser at an address that no route has."""
    url = request.rel_url
    if url.raw_path.endswith("/"):
        return pages.go_to(_own(str(url.with_path(url.path.rstrip("/"), keep_query=True))))

    async def not_found(_: web.Request) -> web.StreamResponse:
        raise NotFound("There is no such page.")

    return await guard(request, not_found)


@routes.get("/sign-in")
async def sign_in_page(view: View) -> web.Response:
    return _sign_in_form(view, _own(view.value("next")), status=200)


@routes.post("/sign-in")
async def sign_in(view: View) -> web.Response:
    destination = _own(view.value("next"))
    try:
        session = await sessions.sign_in_operator(view.request, view.form.get("token", ""))
    except WrongPassword:
        return _sign_in_form(view, destination, "That is not the token.")
    except Refusal as error:
        return _sign_in_form(view, destination, str(error), 429)
    response = pages.go_to(destination)
    sessions.OPERATOR.give(view.request, response, session)
    return response


@routes.post("/sign-out")
async def sign_out(view: View) -> web.Response:
    response = pages.go_to("/")
    await sessions.OPERATOR.end(view.request, response)
    return response


def _destination(request: web.Request) -> str:
    """The page that was asked for, or the one whose form was sent."""
    if request.method != "POST":
        return _own(request.raw_path)
    return _own("/" + "".join(request.headers.get("Referer", "").split("/", 3)[3:]))


def _own(path: str) -> str:
    return path if _OWN_PATH.fullmatch(path) else "/"


def _sign_in_form(
    view: View, destination: str, complaint: str = "", status: int = 401
) -> web.Response:
    response = view.page("sign_in.html", status, destination=destination, complaint=complaint)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
