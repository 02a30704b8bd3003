"""The OpenAPI document, which pydantic and openapi-pydantic generate from the operations."""

import inspect
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from openapi_pydantic import OpenAPI
from openapi_pydantic.util import PydanticSchema, construct_open_api_with_schema_class

from youfeed import __version__
from youfeed.server import problems
from youfeed.server.routing import Content, Operation
from youfeed.server.v1 import models


def build(operations: Iterable[Operation]) -> str:
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation)
    document = OpenAPI.model_validate(
        {
            "openapi": "3.1.0",
            "info": {"title": "youfeed", "version": __version__},
            "paths": paths,
            "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        }
    )
    complete = construct_open_api_with_schema_class(document)
    return complete.model_dump_json(by_alias=True, exclude_none=True)


def _describe(operation: Operation) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    problem = _content(models.Problem, problems.MEDIA_TYPE)
    responses = {
        str(status): {"description": HTTPStatus(status).phrase, "content": _content(content)}
        for status, content in operation.responses.items()
    }
    responses["4XX"] = {"description": "The request is refused", "content": problem}
    responses["503"] = {"description": "Not available now", "content": problem}
    return {
        "operationId": operation.handler.__name__,
        "summary": summary,
        "description": description or None,
        "parameters": _parameters(operation),
        "requestBody": operation.body and {"required": True, "content": _content(operation.body)},
        "responses": responses,
        "security": [{"token": []}] if operation.scope else [],
    }


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    schemas = operation.parameters.model_json_schema()["properties"] if operation.parameters else {}
    return [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in operation.path else "query",
            "required": f"{{{name}}}" in operation.path,
            "description": schema.get("description"),
            # A query string has no null: an optional parameter is left out.
            "schema": schema.get("anyOf", [schema])[0],
        }
        for name, schema in schemas.items()
    ]


def _content(content: Content, json_type: str = "application/json") -> dict[str, Any] | None:
    if content is None:
        return None
    if isinstance(content, str):
        return {content: {"schema": {"type": "string"} if "json" not in content else {}}}
    return {json_type: {"schema": PydanticSchema.model_validate({"schema_class": content})}}
