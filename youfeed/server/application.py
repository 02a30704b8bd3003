"""Puts the routes together, each behind its guard, and listens."""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from aiohttp import web
from aiohttp.typedefs import Handler

from youfeed import log
from youfeed.admin.keys import KeyChecker
from youfeed.app import App
from youfeed.db import keyvalue
from youfeed.errors import UsageError, YoufeedError
from youfeed.scheduler import Scheduler
from youfeed.server import access, assets, greader, problems, services
from youfeed.server.clients import Doorway
from youfeed.server.dashboard import routes as dashboard
from youfeed.server.me import routes as me
from youfeed.server.overload import LoadShedder
from youfeed.server.problems import Refusal
from youfeed.server.public import routes as public
from youfeed.server.routing import Guard, Mount, Operation, anyone
from youfeed.server.tasks import TASKS, BackgroundTasks
from youfeed.server.v1 import (
    accounts,
    alerts,
    catalogue,
    changes,
    discovery,
    marks,
    monitoring,
    passwords,
    stories,
    subscriptions,
    takedowns,
    timelines,
    webhooks,
)
from youfeed.settings import Settings

OPERATIONS = [
    *accounts.operations,
    *alerts.operations,
    *catalogue.operations,
    *changes.operations,
    *discovery.operations,
    *marks.operations,
    *monitoring.operations,
    *passwords.operations,
    *stories.operations,
    *subscriptions.operations,
    *takedowns.operations,
    *timelines.operations,
    *webhooks.operations,
]
MOUNTS = [
    Mount(assets.routes, anyone),
    Mount(dashboard.routes, dashboard.guard),
    Mount(me.routes, me.guard),
    Mount(public.routes, anyone),
    *greader.MOUNTS,
]
_SHORTEST_TOKEN = 16
_GUARDS = web.AppKey("guards", dict[web.AbstractRoute, Guard])


@asynccontextmanager
async def listening(built: App, scheduler: Scheduler) -> AsyncIterator[str]:
    """Yields the server's address."""
    app, settings, db = _application(), built.settings, built.db
    _check_token(settings)
    app[services.SETTINGS] = settings
    app[services.DB] = db
    app[services.METRICS] = built.metrics
    app[services.SCHEDULER] = scheduler
    app[services.FOLLOWING] = built.following
    app[services.USER_DATA] = built.user_data
    app[services.DISCOVERY] = built.discovery
    app[services.AUDITOR] = built.auditor
    app[services.MOVER] = built.mover
    app[services.POLL_FEED] = built.poll_feed
    app[services.WEBSUB] = built.websub
    app[services.SIGNER] = built.gate.signer
    app[services.TOKEN] = settings.api_token or await keyvalue.api_token(db)
    app[services.SHEDDER] = LoadShedder(built.metrics)
    app[services.DOORWAY] = Doorway()
    app[services.KEYS] = KeyChecker(db)
    app[TASKS] = BackgroundTasks(db)
    app[changes.WATCHER] = watcher = changes.Watcher(db)
    # It logs a traceback for each malformed request, which is no news on the open internet.
    logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2, handler_cancellation=True)
    await runner.setup()
    watching = asyncio.create_task(watcher.watch())
    try:
        yield await _bind(runner, *settings.listen)
    finally:
        watching.cancel()
        await watcher.close()
        await app[TASKS].finish(grace=settings.timeout)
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


def _application() -> web.Application:
    app = web.Application(middlewares=[_as_problems, _admit])
    app.on_response_prepare.append(_harden)
    app[_GUARDS] = {}
    document = Mount([web.get("/openapi.json", _openapi)], anyone)
    for mount in (*MOUNTS, document, *map(_mount_of, OPERATIONS)):
        known = set(app.router.routes())
        app.add_routes(mount.routes)
        # What `add_routes` returns lacks the HEAD route that comes with each GET.
        app[_GUARDS] |= dict.fromkeys(set(app.router.routes()) - known, mount.guard)
    return app


def _mount_of(operation: Operation) -> Mount:
    # aiohttp's own pattern would turn away a user's name with a brace in it.
    path = operation.path.replace("{user}", "{user:[^/]+}")
    guard = access.guard(operation.scope) if operation.scope else anyone
    return Mount([web.route(operation.method, path, operation.handle)], guard)


@web.middleware
async def _admit(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.match_info.http_exception:
        if dashboard.is_browsing(request):
            return await dashboard.elsewhere(request)
        # A stranger does not learn which routes exist.
        await access.authenticate(request)
        return await handler(request)
    return await request.app[_GUARDS][request.match_info.route](request, handler)


@web.middleware
async def _as_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    error: YoufeedError
    headers = {}
    try:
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
    response = problems.response(problems.document(error, request.app[services.DB].now()))
    response.headers.update(headers)
    return response


async def _harden(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["Server"] = "youfeed"


async def _openapi(_: web.Request) -> web.Response:
    return web.json_response(text=await asyncio.to_thread(_openapi_document))


@cache
def _openapi_document() -> str:
    from youfeed.server.v1.openapi import build  # Slow to import and seldom needed.

    return build(OPERATIONS)
