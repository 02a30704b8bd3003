"""The operator's webhooks, and their metrics."""

from collections.abc import Iterator
from datetime import datetime

from aiohttp import web
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from youfeed import alerts
from youfeed.admin import actions
from youfeed.admin.types import Operator, Scope, Via
from youfeed.alerts import Event
from youfeed.server.context import Call
from youfeed.server.routing import Body, Routes, json_response
from youfeed.server.v1 import models, short_lists
from youfeed.server.v1.short_lists import Paging
from youfeed.urls import MAX_URL_LENGTH

routes = Routes()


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
    return short_lists.page("webhooks", await alerts.list_webhooks(call.db), asked)


@routes.add("DELETE", "/v1/webhooks/{id}", {204: None}, parameters=OfWebhook, scope=Scope.ADMIN)
async def remove_webhook(call: Call, of: OfWebhook) -> web.Response:
    """Remove a webhook, with all that it has yet to be sent."""
    await actions.remove_webhook(call.db, of.id, Operator(Via.API))
    return web.Response(status=204)


class WebhookMetrics(Collector):
    def __init__(self, webhooks: list[alerts.Webhook]) -> None:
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
