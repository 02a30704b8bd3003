"""What only the operator may do: takedowns and webhooks."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from aiohttp import web
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from youfeed.admin import actions
from youfeed.admin.keys import Scope
from youfeed.admin.record import MAX_NOTE, Operator, Via
from youfeed.alerts import types, webhooks
from youfeed.alerts.types import Event
from youfeed.urls import MAX_URL_LENGTH
from youfeed.web.api import models
from youfeed.web.api.models import Paging
from youfeed.web.context import Call
from youfeed.web.routing import Body, Routes, json_response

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
    return json_response(await actions.take_down(call.db, body.url, by))


@routes.add("DELETE", "/v1/takedowns", {204: None}, parameters=OfArticle, scope=Scope.ADMIN)
async def undo_takedown(call: Call, of: OfArticle) -> web.Response:
    """Let an article back, with the next poll of each feed that still lists it."""
    await actions.undo(call.db, of.url, Operator(Via.API, of.note))
    return web.Response(status=204)


class WantedWebhook(Body):
    url: str = Field(
        min_length=1,
        max_length=MAX_URL_LENGTH,
        description="Your own app. Its address may be private.",
        examples=["https://app.example/youfeed"],
    )
    events: list[Event] = Field(min_length=1, max_length=10)


class OfWebhook(BaseModel):
    id: models.Id


class NewWebhook(BaseModel):
    id: int
    url: str
    events: list[Event]
    secret: str = Field(description="For a Standard Webhooks library. It is shown only here.")


class Webhook(BaseModel):
    id: int
    url: str = Field(description="Without its password or token.")
    events: list[Event]
    lag_seconds: float = Field(description="The age of the oldest thing not yet delivered, or 0.")
    failures: int = Field(description="Attempts that failed since the last delivery.")
    next_attempt_at: datetime | None
    last_error: str | None
    last_error_at: datetime | None
    last_delivered_at: datetime | None


class Webhooks(BaseModel):
    webhooks: list[Webhook]
    next_cursor: str | None


@routes.add("POST", "/v1/webhooks", {201: NewWebhook}, body=WantedWebhook, scope=Scope.ADMIN)
async def add_webhook(call: Call, wanted: WantedWebhook) -> web.Response:
    """Have changes or alerts posted to a URL from now on.

    Messages are signed by the Standard Webhooks specification, and come at least once and in order.
    """
    new = await actions.add_webhook(call.db, wanted.url, wanted.events, Operator(Via.API))
    return json_response(new, 201)


@routes.add("GET", "/v1/webhooks", {200: Webhooks}, parameters=Paging, scope=Scope.ADMIN)
async def list_webhooks(call: Call, asked: Paging) -> web.Response:
    """List the webhooks, each with its lag and last error."""
    return models.page("webhooks", await webhooks.list_webhooks(call.db), asked)


@routes.add("DELETE", "/v1/webhooks/{id}", {204: None}, parameters=OfWebhook, scope=Scope.ADMIN)
async def remove_webhook(call: Call, of: OfWebhook) -> web.Response:
    """Remove a webhook, with all that it has yet to be sent."""
    await actions.remove_webhook(call.db, of.id, Operator(Via.API))
    return web.Response(status=204)


class WebhookMetrics(Collector):
    def __init__(self, webhooks: list[types.Webhook]) -> None:
        self._webhooks = webhooks

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(
                f"youfeed_webhook_{name}", meaning, labels=["webhook", *labels]
            )

        lag = gauge("lag_seconds", "The age of the oldest thing not yet delivered.")
        failures = gauge("failures", "Attempts that failed since the last delivery.")
        error = gauge("last_error_timestamp_seconds", "When an attempt last failed.", "error")
        for one in self._webhooks:
            lag.add_metric([str(one.id)], one.lag_seconds)
            failures.add_metric([str(one.id)], one.failures)
            if one.last_error and one.last_error_at:
                error.add_metric([str(one.id), one.last_error], one.last_error_at.timestamp())
        yield from (lag, failures, error)
