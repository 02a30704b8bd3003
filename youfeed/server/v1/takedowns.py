"""Withdrawing an article."""

from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed.admin import takedowns
from youfeed.admin.types import MAX_NOTE, Operator, Scope, Via
from youfeed.server.context import Call
from youfeed.server.routing import Body, Routes, json_response
from youfeed.urls import MAX_URL_LENGTH

routes = Routes()

ArticleUrl = Annotated[
    str,
    Field(
        min_length=1,
        max_length=MAX_URL_LENGTH,
        description="The article's address, in any spelling.",
        examples=["https://giornale.example/cronaca/articolo"],
    ),
]
Note = Annotated[
    str | None, Field(max_length=MAX_NOTE, description="Why, for the record of operators' actions.")
]


class Article(Body):
    url: ArticleUrl
    note: Note = None


class OfArticle(BaseModel):
    url: ArticleUrl
    note: Note = None


class TakenDown(BaseModel):
    url: str
    deleted_entries: int


@routes.add("POST", "/v1/takedowns", {200: TakenDown}, body=Article, scope=Scope.ADMIN)
async def take_down(call: Call, body: Article) -> web.Response:
    """Delete an article from every feed and every saved list, and keep it out."""
    by = Operator(Via.API, body.note)
    return json_response(await takedowns.take_down(call.db, body.url, by))


@routes.add("DELETE", "/v1/takedowns", {204: None}, parameters=OfArticle, scope=Scope.ADMIN)
async def undo_takedown(call: Call, of: OfArticle) -> web.Response:
    """Let an article back, with the next poll of each feed that still lists it."""
    await takedowns.undo(call.db, of.url, Operator(Via.API, of.note))
    return web.Response(status=204)
