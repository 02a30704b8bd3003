"""Two ways to add routes, and neither works without saying who may use them.

The JSON API is a table of operations, from which come both its routes and the OpenAPI document.
Pages and other protocols are mounts: a group of routes behind a guard of their own.

aiohttp-pydantic does not do this job. It cannot refuse an unknown parameter, it refuses an empty
one such as `limit=`, and it answers 500 to a body that is not UTF-8 or is nested too deep.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from aiohttp import typedefs, web
from pydantic import BaseModel, ConfigDict, ValidationError

from youfeed.admin.types import Scope
from youfeed.display import printable, size, to_json
from youfeed.server.overload import to_the_end
from youfeed.server.problems import Refusal

MAX_JSON_BODY = 16 * 1024

Handler = Callable[..., Awaitable[web.StreamResponse]]
H = TypeVar("H", bound=Handler)
# A model for JSON, a media type for anything else, or None for no body.
Content = type[BaseModel] | str | None
# Calls the handler for a request that may come in, and answers or raises for any other.
Guard = Callable[[web.Request, typedefs.Handler], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Mount:
    routes: Iterable[web.AbstractRouteDef]
    guard: Guard


async def anyone(request: web.Request, handler: typedefs.Handler) -> web.StreamResponse:
    """The guard of public routes."""
    return await to_the_end(handler(request))


class Body(BaseModel):
    """A JSON body that refuses unknown fields, and values of another type than the field's."""

    model_config = ConfigDict(extra="forbid", strict=True)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    responses: Mapping[int, Content]
    # None opens it to anyone.
    scope: Scope | None
    # Path and query parameters. The handler gets them, and then a JSON body, after the request.
    parameters: type[BaseModel] | None = None
    body: Content = None
    max_body: int = MAX_JSON_BODY

    def __post_init__(self) -> None:
        if isinstance(self.body, type) and not issubclass(self.body, Body):
            raise TypeError(f"The body of {self.method} {self.path} must derive from Body.")

    @cached_property
    def query_names(self) -> list[str]:
        names = self.parameters.model_fields if self.parameters else ()
        return [name for name in names if f"{{{name}}}" not in self.path]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        self._refuse_unknown(name for name, _ in request.query.items())
        if not self.body and request.body_exists:
            await _refuse_body(request)
        arguments = []
        try:
            if self.parameters:
                query = {name: value for name, value in request.query.items() if value}
                arguments.append(self.parameters.model_validate(query | dict(request.match_info)))
            if isinstance(self.body, type):
                arguments.append(
                    self.body.model_validate_json(await read_body(request, self.max_body))
                )
        except ValidationError as error:
            raise _refusal(error) from None
        return await self.handler(request, *arguments)

    def _refuse_unknown(self, names: Iterable[str]) -> None:
        seen = set()
        for name in names:
            if name not in self.query_names:
                known = ", ".join(self.query_names) or "none"
                detail = f"{name[:50]} is not a parameter of this route, which takes {known}."
                raise Refusal(422, "bad_request", printable(detail))
            if name in seen:
                raise Refusal(422, "bad_request", f"{name} may be given only once.")
            seen.add(name)


class Operations(list[Operation]):
    def add(
        self,
        method: str,
        path: str,
        responses: Mapping[int, Content],
        *,
        scope: Scope | None,
        **more: Any,
    ) -> Callable[[H], H]:
        def register(handler: H) -> H:
            self.append(Operation(method, path, handler, responses, scope, **more))
            return handler

        return register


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


async def read_body(request: web.Request, limit: int) -> bytes:
    too_large = Refusal(413, "body_too_large", f"The body may be at most {size(limit)}.")
    if (request.content_length or 0) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.content.iter_any():
            body += chunk
            if len(body) > limit:
                raise too_large
    except (web.RequestPayloadError, ConnectionError):
        raise Refusal(400, "bad_request", "The body is cut off or wrongly compressed.") from None
    return bytes(body)


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    return web.json_response(text=to_json(value), status=status, headers=headers)
