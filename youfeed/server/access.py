"""Who may call the API: the bearer of the operator's token, or of a key with the route's scope."""

from aiohttp import web
from aiohttp.typedefs import Handler

from youfeed.admin.types import Scope
from youfeed.server import sessions
from youfeed.server.problems import Refusal
from youfeed.server.routing import Guard


def guard(needed: Scope) -> Guard:
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        held = await authenticate(request)
        if held not in (needed, Scope.ADMIN):
            detail = f"This key has the scope {held}, and this route needs one with {needed}."
            raise Refusal(403, "forbidden_scope", detail)
        return await handler(request)

    return admit


async def authenticate(request: web.Request) -> Scope:
    if sessions.has_bearer(request):
        return Scope.ADMIN
    raise Refusal(401, "unauthorized", "Send Authorization: Bearer with `youfeed token`'s value.")
