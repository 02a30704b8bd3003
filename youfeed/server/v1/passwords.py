"""A user's password, for the personal page and RSS apps."""

from aiohttp import web
from pydantic import BaseModel

from youfeed.admin.types import Scope
from youfeed.server.routing import Operations, json_response
from youfeed.server.services import DB
from youfeed.server.v1.models import USER, OfUser
from youfeed.users import accounts

operations = Operations()


class Password(BaseModel):
    user: str
    password: str


@operations.add("POST", f"{USER}/password", {200: Password}, parameters=OfUser, scope=Scope.READER)
async def new_password(request: web.Request, of: OfUser) -> web.Response:
    """Make a new random password for a user, and end the old one's sessions.

    It is given this once, and opens that user's personal page and RSS apps alone.
    """
    password = await accounts.new_password(request.app[DB], of.user)
    return json_response({"user": of.user, "password": password})
