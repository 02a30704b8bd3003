"""A user's alerts."""

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed import alerts
from youfeed.admin.types import Scope
from youfeed.entries.rules import search
from youfeed.server.routing import Body, Operations, json_response
from youfeed.server.services import DB
from youfeed.server.v1 import short_lists
from youfeed.server.v1.models import USER, Id, OfUser
from youfeed.server.v1.short_lists import Paging

operations = Operations()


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


@operations.add(
    "POST", f"{USER}/alerts", {201: Alert}, parameters=OfUser, body=WantedAlert, scope=Scope.READER
)
async def add_alert(request: web.Request, of: OfUser, wanted: WantedAlert) -> web.Response:
    """Save a query as an alert.

    It fires once a story, for new entries of the user's feeds, to the webhooks that take alerts.
    """
    alert = await alerts.add_alert(request.app[DB], of.user, wanted.q, wanted.folder)
    return json_response(alert, 201)


@operations.add("GET", f"{USER}/alerts", {200: Alerts}, parameters=AlertsQuery, scope=Scope.READER)
async def list_alerts(request: web.Request, asked: AlertsQuery) -> web.Response:
    """List a user's alerts, oldest first."""
    return short_lists.page("alerts", await alerts.list_alerts(request.app[DB], asked.user), asked)


@operations.add(
    "DELETE", f"{USER}/alerts/{{id}}", {204: None}, parameters=OfAlert, scope=Scope.READER
)
async def remove_alert(request: web.Request, of: OfAlert) -> web.Response:
    """Remove an alert, with what it has fired that is not delivered yet."""
    await alerts.remove_alert(request.app[DB], of.user, of.id)
    return web.Response(status=204)
