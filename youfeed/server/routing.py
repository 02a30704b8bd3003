"""One table of operations, from which come both the routes and the OpenAPI document."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError

from youfeed.display import printable, size, to_json
from youfeed.server.problems import Refusal

MAX_JSON_BODY = 16 * 1024

Handler = Callable[..., Awaitable[web.StreamResponse]]
H = TypeVar("H", bound=Handler)
# A model for JSON, a media type for anything else, or None for no body.
Content = type[BaseModel] | str | None


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    responses: Mapping[int, Content]
    # Path and query parameters. The handler gets them, and then a JSON body, after the request.
    parameters: type[BaseModel] | None = None
    body: Content = None
    is_public: bool = False

    async def handle(self, request: web.Request) -> web.StreamResponse:
        arguments = []
        try:
            if self.parameters:
                query = {name: value for name, value in request.query.items() if value}
                arguments.append(self.parameters.model_validate(query | dict(request.match_info)))
            if isinstance(self.body, type):
                arguments.append(
                    self.body.model_validate_json(await read_body(request, MAX_JSON_BODY))
                )
        except ValidationError as error:
            first = error.errors()[0]
            subject = ".".join(map(str, first["loc"])) or "The body"
            status = 400 if first["type"] == "json_invalid" else 422
            detail = printable(f"{subject} is not valid: {first['msg']}.")
            raise Refusal(status, "bad_request", detail) from None
        return await self.handler(request, *arguments)


class Operations(list[Operation]):
    def add(
        self, method: str, path: str, responses: Mapping[int, Content], **more: Any
    ) -> Callable[[H], H]:
        def register(handler: H) -> H:
            self.append(Operation(method, path, handler, responses, **more))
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
