"""The one way to declare a route, for the API, the apps and the pages alike.

A module has a table of `Routes`, and `application.py` puts each table behind a guard. The OpenAPI
document is written from the API's tables.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict

from youfeed.admin.keys import Scope
from youfeed.display import size, to_json
from youfeed.web.overload import Traffic
from youfeed.web.problems import Refusal

MAX_JSON_BODY = 16 * 1024

# It is given the `Call`. One of the API also gets its parameters, and then its JSON body.
Handler = Callable[..., Awaitable[web.StreamResponse]]
H = TypeVar("H", bound=Handler)
# A model for JSON, a media type for anything else, or None for no body.
Content = type[BaseModel] | str | None


class Body(BaseModel):
    """A JSON body that refuses unknown fields, and values of another type than the field's."""

    model_config = ConfigDict(extra="forbid", strict=True)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    # Where the method and the query do not tell.
    traffic: Traffic | None = None
    allow_head: bool = True
    # For the dashboard: the page that shows the form again, with what was typed, after a failure.
    form_on: Handler | None = None
    # The rest is for the API. A scope of None opens it to anyone.
    scope: Scope | None = Scope.ADMIN
    responses: Mapping[int, Content] = field(default_factory=dict)
    # Of the path and the query.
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


class Routes(list[Route]):
    """Options are the fields of `Route`. Those that are given here hold for the whole table."""

    def __init__(self, prefix: str = "", **options: Any) -> None:
        self._prefix = prefix
        self._options = options

    def add(
        self, methods: str, path: str, responses: Mapping[int, Content] = {}, **options: Any
    ) -> Callable[[H], H]:
        options = self._options | options | {"responses": responses}

        def register(handler: H) -> H:
            self.extend(Route(m, self._prefix + path, handler, **options) for m in methods.split())
            return handler

        return register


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
