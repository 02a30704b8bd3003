"""All that is held about a user."""

from aiohttp import web
from pydantic import BaseModel, ConfigDict

from youfeed.admin.types import Scope
from youfeed.server.context import Call
from youfeed.server.routing import Routes, json_response
from youfeed.server.v1.models import USER, OfUser

routes = Routes()


class UserDocument(BaseModel):
    """Each feature adds its own keys: subscriptions, marks, saved entries, mutes, sessions…"""

    model_config = ConfigDict(extra="allow")

    user: str


@routes.add("GET", USER, {200: UserDocument}, parameters=OfUser, scope=Scope.READER)
async def export_user(call: Call, of: OfUser) -> web.Response:
    """Give everything that is held about a user."""
    return json_response(await call.app.user_data.export(of.user))


@routes.add("DELETE", USER, {204: None}, parameters=OfUser, scope=Scope.READER)
async def forget_user(call: Call, of: OfUser) -> web.Response:
    """Delete everything that is held about a user.

    The unlisted feeds that only this user had go too, with their entries.
    """
    await call.app.user_data.erase(of.user)
    return web.Response(status=204)
