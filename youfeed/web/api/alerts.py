"""A user's alerts."""

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed.admin.keys import Scope
from youfeed.alerts import alerts
from youfeed.entries import search
from youfeed.web.api import models
from youfeed.web.api.models import USER, Id, OfUser, Paging
from youfeed.web.context import Call
from youfeed.web.routing import Body, Routes, json_response

routes = Routes()


class WantedAlert(Body):
    q: str = Field(
        min_length=1,
        max_length=search.MAX_LENGTH,
        description="A query, as for a search.",
        examples=["terremoto OR sisma"],
    )
    folder: str | None = Field(None, description="Only this folder, with those nested in it.")


class AlertsQuery(OfUser, Paging):
    pass


class OfAlert(OfUser):
    id: Id


class Alert(BaseModel):
    id: int
    q: str
    folder: str | None


class Alerts(BaseModel):
    alerts: list[Alert]
    next_cursor: str | None


@routes.add(
    "POST", f"{USER}/alerts", {201: Alert}, parameters=OfUser, body=WantedAlert, scope=Scope.READER
)
async def add_alert(call: Call, of: OfUser, wanted: WantedAlert) -> web.Response:
    """Save a query as an alert.

    It fires once a story, for new entries of the user's feeds, to the webhooks that take alerts.
    """
    alert = await alerts.add_alert(call.db, of.user, wanted.q, wanted.folder)
    return json_response(alert, 201)


@routes.add("GET", f"{USER}/alerts", {200: Alerts}, parameters=AlertsQuery, scope=Scope.READER)
async def list_alerts(call: Call, asked: AlertsQuery) -> web.Response:
    """List a user's alerts, oldest first."""
    return models.page("alerts", await alerts.list_alerts(call.db, asked.user), asked)


@routes.add("DELETE", f"{USER}/alerts/{{id}}", {204: None}, parameters=OfAlert, scope=Scope.READER)
async def remove_alert(call: Call, of: OfAlert) -> web.Response:
    """Remove an alert, with what it has fired that is not delivered yet."""
    await alerts.remove_alert(call.db, of.user, of.id)
    return web.Response(status=204)
