"""All that is held about a user."""

from aiohttp import web
from pydantic import BaseModel, ConfigDict

from youfeed.admin.types import Scope
from youfeed.server.routing import Operations, json_response
from youfeed.server.services import USER_DATA
from youfeed.server.v1.models import USER, OfUser

operations = Operations()


class UserDocument(BaseModel):
    """Each feature adds its own keys: subscriptions, marks, saved entries, mutes, sessions…"""

    model_config = ConfigDict(extra="allow")

    user: str


@operations.add("GET", USER, {200: UserDocument}, parameters=OfUser, scope=Scope.READER)
async def export_user(request: web.Request, of: OfUser) -> web.Response:
    """Give everything that is held about a user."""
    return json_response(await request.app[USER_DATA].export(of.user))


@operations.add("DELETE", USER, {204: None}, parameters=OfUser, scope=Scope.READER)
async def forget_user(request: web.Request, of: OfUser) -> web.Response:
    """Delete everything that is held about a user.

    The unlisted feeds that only this user had go too, with their entries.
    """
    await request.app[USER_DATA].erase(of.user)
    return web.Response(status=204)
