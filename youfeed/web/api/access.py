"""Who may call the API, and with what: the route's scope, its parameters and its body.

A program must learn of its mistakes, so whatever a route does not know is refused. Pages, which
links reach with tags of their own, and the protocols of RSS apps and hubs ignore it.

aiohttp-pydantic does not do this job. It cannot refuse an unknown parameter, it refuses an empty
one such as `limit=`, and it answers 500 to a body that is not UTF-8 or is nested too deep.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web
from pydantic import ValidationError

from youfeed.admin.keys import Scope
from youfeed.display import printable
from youfeed.errors import DatabaseUnavailable
from youfeed.threads import alongside
from youfeed.web import sessions
from youfeed.web.context import Call
from youfeed.web.overload import to_the_end
from youfeed.web.problems import Refusal
from youfeed.web.routing import MAX_JSON_BODY, read_body

_RECHECK_EVERY = 1


async def guard(call: Call) -> web.StreamResponse:
    if not call.route.scope:
        return await to_the_end(_handle(call))
    sessions.require(call.route.scope, await authenticate(call))
    return await call.in_turn(_handle, call.request.match_info.get("user"))


async def authenticate(call: Call) -> Scope:
    if scope := await sessions.scope_of(call):
        return scope
    detail = "Send Authorization: Bearer with a key from `youfeed keys add`, or `youfeed token`."
    raise Refusal(401, "unauthorized", detail)


@contextmanager
def until_revoked(call: Call) -> Iterator[None]:
    """For a response that has no end: its connection is cut when its key is revoked."""
    request = call.request

    async def watch() -> None:
        while request.transport:
            with suppress(DatabaseUnavailable):
                if not await sessions.scope_of(call, is_guess=False) and request.transport:
                    request.transport.abort()
            await asyncio.sleep(_RECHECK_EVERY)

    with alongside(watch()):
        yield


async def _handle(call: Call) -> web.StreamResponse:
    request, route = call.request, call.route
    _refuse_unknown(call)
    if not route.body and request.body_exists:
        await _refuse_body(request)
    arguments = []
    try:
        if route.parameters:
            query = {name: value for name, value in request.query.items() if value}
            arguments.append(route.parameters.model_validate(query | dict(request.match_info)))
        if isinstance(route.body, type):
            body = await read_body(request, route.max_body)
            arguments.append(route.body.model_validate_json(body))
    except ValidationError as error:
        raise _refusal(error) from None
    return await route.handler(call, *arguments)


def _refuse_unknown(call: Call) -> None:
    known, query = call.route.query_names, call.request.query
    for name in query:
        if name not in known:
            takes = ", ".join(known) or "none"
            detail = f"{name[:50]} is not a parameter of this route, which takes {takes}."
            raise Refusal(422, "bad_request", printable(detail))
        if len(query.getall(name)) > 1:
            raise Refusal(422, "bad_request", f"{name} may be given only once.")


async def _refuse_body(request: web.Request) -> None:
    # Some clients send an empty object with every POST, and it says nothing.
    if (await read_body(request, MAX_JSON_BODY)).strip() not in (b"", b"{}"):
        raise Refusal(422, "bad_request", "This route takes no body: see /openapi.json.")


def _refusal(error: ValidationError) -> Refusal:
    first = error.errors()[0]
    subject = ".".join(map(str, first["loc"]))[:100] or "The body"
    if first["type"] == "extra_forbidden":
        detail = f"{subject} is not a field of this route: see /openapi.json."
    else:
        detail = f"{subject} is not valid: {first['msg'].removeprefix('Value error, ')}."
    status = 400 if first["type"] == "json_invalid" else 422
    return Refusal(status, "bad_request", printable(detail))
