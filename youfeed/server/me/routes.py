"""All the page's routes, and the guard that lets a signed-in reader at them."""

from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from youfeed.errors import NotFound, YoufeedError
from youfeed.server import pages, sessions
from youfeed.server.me import account, marking, reading, settings, sources
from youfeed.server.me.visit import HOME, VISIT, Routes, Visit
from youfeed.server.overload import Traffic
from youfeed.server.services import SHEDDER
from youfeed.server.v1.subscriptions import MAX_LIST_BODY

_MAX_FORM = 128 * 1024

routes = Routes(
    [*account.routes, *reading.routes, *marking.routes, *sources.routes, *settings.routes]
)


@routes.get("/{rest:.*}")
async def elsewhere(visit: Visit) -> web.Response:
    """A stray slash, or a form's address opened from the history."""
    if visit.request.path in (f"{HOME}/", *(r.path for r in routes if r.method == "POST")):
        return pages.go_to(HOME)
    raise NotFound("There is no such page.")


async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Only a reader's cookie opens the page: neither the API's token nor an app's does."""
    visit = request[VISIT] = Visit(request)
    try:
        visit.session = await sessions.READER.session(request)
        is_signing_in = request.method == "POST" and request.path == f"{HOME}/sign-in"
        if not visit.session and not is_signing_in:
            return visit.bare_page("sign_in.html", 401, typed="")
        work = partial(_handle, visit, handler, is_signing_in)
        user = visit.session and visit.session.user
        return await request.app[SHEDDER].serve(work, Traffic.of(request), user)
    except YoufeedError as error:
        back = visit.here if request.method == "POST" else HOME
        return visit.bare_page("problem.html", error=error, here=back)


async def _handle(visit: Visit, handler: Handler, is_signing_in: bool) -> web.StreamResponse:
    if visit.request.method == "POST":
        await _read_form(visit)
        if visit.session and not is_signing_in:
            sessions.check_form_key(visit.session, visit.text("key"))
    return await handler(visit.request)


async def _read_form(visit: Visit) -> None:
    request = visit.request
    if visit.session and request.content_type == "multipart/form-data":
        visit.form, visit.upload = await sessions.read_upload(request, MAX_LIST_BODY)
    else:
        visit.form = await sessions.read_form(request, _MAX_FORM)
