"""Who may call the API: the bearer of the operator's token, or of a key with the route's scope."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from youfeed.admin.types import Scope
from youfeed.errors import DatabaseUnavailable
from youfeed.server import sessions
from youfeed.server.overload import Traffic, to_the_end
from youfeed.server.problems import Refusal
from youfeed.server.routing import Guard
from youfeed.server.services import DOORWAY, KEYS, SHEDDER

_RECHECK_EVERY = 1
# A stream has a limit of its own, and an overload must still be seen.
_NEVER_SHED = ("/v1/changes/stream", "/metrics")


def guard(needed: Scope) -> Guard:
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        require(needed, await authenticate(request))
        if request.path in _NEVER_SHED:
            return await to_the_end(handler(request))
        return await request.app[SHEDDER].serve(
            partial(handler, request), Traffic.of(request), request.match_info.get("user")
        )

    return admit


def require(needed: Scope, held: Scope) -> None:
    if held not in (needed, Scope.ADMIN):
        detail = f"This key has the scope {held}, and this route needs one with {needed}."
        raise Refusal(403, "forbidden_scope", detail)


async def authenticate(request: web.Request) -> Scope:
    if scope := await scope_of(request):
        return scope
    detail = "Send Authorization: Bearer with a key from `youfeed keys add`, or `youfeed token`."
    raise Refusal(401, "unauthorized", detail)


async def scope_of(request: web.Request) -> Scope | None:
    """Of the token or key that a request bears. A wrong one is counted."""
    scope = await _scope_of(request)
    given = request.headers.get("Authorization", "")
    if not scope and given.lower().startswith("bearer "):
        await request.app[DOORWAY].tokens.count(sessions.client_of(request), given)
    return scope


async def _scope_of(request: web.Request) -> Scope | None:
    if sessions.has_bearer(request):
        return Scope.ADMIN
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    with request.app[DOORWAY].line_of(sessions.client_of(request)):
        return await request.app[KEYS].scope_of(given.strip())


@contextmanager
def until_revoked(request: web.Request) -> Iterator[None]:
    """For a response that has no end: its connection is cut when its key is revoked."""

    async def watch() -> None:
        while request.transport:
            with suppress(DatabaseUnavailable):
                if not await _scope_of(request) and request.transport:
                    request.transport.abort()
            await asyncio.sleep(_RECHECK_EVERY)

    watching = asyncio.create_task(watch())
    try:
        yield
    finally:
        watching.cancel()
