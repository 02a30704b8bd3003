"""All that is held about a user."""

from aiohttp import web

from youfeed import users
from youfeed.admin.types import Scope
from youfeed.server.routing import Operations
from youfeed.server.services import DB
from youfeed.server.v1.models import USER, OfUser

operations = Operations()


@operations.add("DELETE", USER, {204: None}, parameters=OfUser, scope=Scope.READER, lenient=True)
async def forget_user(request: web.Request, of: OfUser) -> web.Response:
    """Unfollow all of a user's feeds, which is all that is stored of the user."""
    await users.unfollow(request.app[DB], of.user, None)
    return web.Response(status=204)
