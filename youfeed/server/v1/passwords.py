"""A user's password, for the personal page and RSS apps."""

from aiohttp import web
from pydantic import BaseModel

from youfeed.admin.types import Scope
from youfeed.server.context import Call
from youfeed.server.routing import Routes, json_response
from youfeed.server.v1.models import USER, OfUser
from youfeed.users import accounts

routes = Routes()


class Password(BaseModel):
    user: str
    password: str


@routes.add("POST", f"{USER}/password", {200: Password}, parameters=OfUser, scope=Scope.READER)
async def new_password(call: Call, of: OfUser) -> web.Response:
    """Make a new random password for a user, and end the old one's sessions.

    It is given this once, and opens that user's personal page and RSS apps alone.
    """
    password = await accounts.new_password(call.db, of.user)
    return json_response({"user": of.user, "password": password})
