"""A user's own feeds, which give their stories to any RSS reader."""

from pydantic import BaseModel, Field

from youfeed.accounts.keys import Scope
from youfeed.entries import search
from youfeed.reading import outfeeds
from youfeed.web.api import models
from youfeed.web.api.models import MAX_PAGE, Cursor, Folder, Id, Limit, User
from youfeed.web.routing import Body, Call, Routes

routes = Routes(f"{models.USER}/outfeeds", scope=Scope.READER, tag="outfeeds")


class WantedOutfeed(Body):
    title: str | None = None
    folder: Folder | None = Field(None, description="Only this folder, with those nested in it.")
    q: str | None = Field(None, max_length=search.MAX_LENGTH, description="As for a search.")


@models.fields_of(outfeeds.Outfeed, path="It holds a secret, and serves Atom with no other key.")
class Outfeed(BaseModel):
    pass


class Outfeeds(BaseModel):
    outfeeds: list[Outfeed]
    next_cursor: str | None


@routes.add("POST", "", {201: Outfeed})
async def add_outfeed(call: Call, user: User, body: WantedOutfeed) -> object:
    """Make an Atom feed with an item for each of the user's stories."""
    return await outfeeds.add(call.db, user, body.title, body.folder, body.q)


@routes.add("GET", "", {200: Outfeeds})
async def list_outfeeds(
    call: Call, user: User, limit: Limit = MAX_PAGE, cursor: Cursor = ""
) -> object:
    """List a user's own feeds, oldest first."""
    return models.page("outfeeds", await outfeeds.listing(call.db, user), limit, cursor)


@routes.add("DELETE", "/{id}", {204: None})
async def revoke_outfeed(call: Call, user: User, id: Id) -> None:
    """Revoke a feed, whose address then answers 404."""
    await outfeeds.revoke(call.db, user, id)
