"""Paging for a list that has a small limit of its own, and is read whole."""

from collections.abc import Sequence
from typing import Protocol

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed.server import cursors
from youfeed.server.routing import json_response
from youfeed.server.v1 import models


class Paging(BaseModel):
    limit: int = Field(models.MAX_PAGE, ge=1, le=models.MAX_PAGE)
    cursor: models.Cursor = ""


class _HasId(Protocol):
    @property
    def id(self) -> int: ...


def page(name: str, by_id: Sequence[_HasId], asked: Paging) -> web.Response:
    after = cursors.to_id(asked.cursor) if asked.cursor else 0
    rest = [one for one in by_id if one.id > after]
    next_cursor = cursors.of_id(rest[asked.limit - 1].id) if len(rest) > asked.limit else None
    return json_response({name: rest[: asked.limit], "next_cursor": next_cursor})
