"""Puts the routes together, each behind its guard, and listens."""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial

from aiohttp import web
from aiohttp.typedefs import Handler

from youfeed import log
from youfeed.app import App
from youfeed.db import keyvalue
from youfeed.errors import UsageError, YoufeedError
from youfeed.scheduler import Scheduler
from youfeed.settings import Settings
from youfeed.threads import alongside
from youfeed.web import api, apps, atom, bot, dashboard, me, pages, problems
from youfeed.web.api import openapi
from youfeed.web.overload import to_the_end
from youfeed.web.problems import Refusal
from youfeed.web.routing import Call, Guard, Route, Routes, Server

_SHORTEST_TOKEN = 16

routes = Routes()


@asynccontextmanager
async def listening(app: App, scheduler: Scheduler) -> AsyncIterator[str]:
    """Yields the server's address."""
    settings = app.settings
    _check_token(settings)
    server = Server(app, scheduler, settings.api_token or await keyvalue.api_token(app.db))
    # It logs a traceback for each malformed request, which is no news on the open internet.
    logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)
    runner = web.AppRunner(
        _application(server), access_log=None, shutdown_timeout=2, handler_cancellation=True
    )
    await runner.setup()
    try:
        with alongside(server.watcher.watch()):
            yield await _bind(runner, *settings.listen)
    finally:
        await server.watcher.close()
        await server.tasks.finish(grace=settings.timeout)
        await runner.cleanup()


def _check_token(settings: Settings) -> None:
    """Every guess at it is checked, so only its length protects it."""
    if not settings.api_token or len(settings.api_token) >= _SHORTEST_TOKEN:
        return
    sentence = (
        f"YOUFEED_API_TOKEN is short enough to be guessed: give it {_SHORTEST_TOKEN} random "
        "characters or more, or leave it unset and have one made."
    )
    if settings.listen[0] not in ("127.0.0.1", "::1", "localhost"):
        raise UsageError(sentence)
    log.notice(sentence, settings.log_format)


async def _bind(runner: web.AppRunner, host: str, port: int) -> str:
    name = f"[{host}]" if ":" in host else host
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        cause = "the port is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise YoufeedError(
            f"Cannot listen on {name}:{port} ({cause}): set YOUFEED_LISTEN to another address, "
            "or run with --workers-only."
        ) from None
    return f"http://{name}:{runner.addresses[0][1]}/"


def _application(server: Server) -> web.Application:
    doors: list[tuple[Guard, list[Route]]] = [
        (_anyone, [*pages.routes, *bot.routes, *apps.under_every_root(apps.login), *routes]),
        (dashboard.guard, dashboard.routes),
        (me.guard, [*me.doors, *me.routes]),
        (atom.guard, atom.routes),
        (apps.guard, apps.under_every_root(apps.routes)),
        (api.guard, api.OPERATIONS),
    ]
    app = web.Application(middlewares=[web.middleware(partial(_as_problems, server))])
    app.on_response_prepare.append(_harden)
    for guard, table in doors:
        for route in table:
            # aiohttp's own pattern would turn away a user's name with a brace in it.
            path = route.path.replace("{user}", "{user:[^/]+}")
            handle = partial(_admit, server, guard, route)
            if route.method == "GET":
                app.router.add_get(path, handle, allow_head=route.allow_head)
            else:
                app.router.add_route(route.method, path, handle)
    return app


async def _admit(
    server: Server, guard: Guard, route: Route, request: web.Request
) -> web.StreamResponse:
    return await guard(Call(server, request, route))


async def _anyone(call: Call) -> web.StreamResponse:
    return await to_the_end(call.handle())


async def _as_problems(
    server: Server, request: web.Request, handler: Handler
) -> web.StreamResponse:
    error: YoufeedError
    headers = {}
    try:
        if request.match_info.http_exception:
            call = Call(server, request, dashboard.NOWHERE)
            if dashboard.is_browsing(request):
                return await dashboard.elsewhere(call)
            await api.authenticate(call)  # A stranger does not learn which routes exist.
        return await handler(request)
    except YoufeedError as expected:
        error = expected
    except web.HTTPClientError as refused:
        code = refused.reason.lower().replace(" ", "_")
        error = Refusal(refused.status, code, f"{refused.reason}: see /openapi.json.")
        headers = {"Allow": refused.headers["Allow"]} if "Allow" in refused.headers else {}
    except Exception:
        log.bug("request_crashed", method=request.method, route=str(request.match_info.route))
        error = problems.crash()
    response = problems.response(problems.document(error, server.app.db.now()))
    response.headers.update(headers)
    return response


async def _harden(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["Server"] = "youfeed"


@routes.add("GET", "/openapi.json")
async def _openapi(_: Call) -> web.Response:
    return web.json_response(text=await asyncio.to_thread(_openapi_document))


@cache
def _openapi_document() -> str:
    return openapi.build(api.OPERATIONS)
