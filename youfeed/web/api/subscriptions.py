"""A user's subscriptions, their password, and all that is held about them."""

from typing import Any, Self

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, model_validator

from youfeed.accounts import credentials
from youfeed.admin.keys import Scope
from youfeed.feeds import records
from youfeed.parsing import opml
from youfeed.reading import subscriptions
from youfeed.reading.following import MAX_BODY, import_own
from youfeed.reading.types import MAX_SUBSCRIPTIONS, Followed
from youfeed.web.api.entries import Folder
from youfeed.web.api.models import USER, Candidate, Feed, Id, OfUser, Pending, Source
from youfeed.web.context import Call
from youfeed.web.routing import Body, Routes, json_response, read_body
from youfeed.web.tasks import Answer

_MAX_NAMES_BODY = 128 * 1024
_OPML = "text/x-opml"

routes = Routes()


class OfSubscription(OfUser):
    feed_id: Id


class Names(Body):
    custom_title: str | None = Field(None, description="Null or blank for the feed's own title.")
    folders: list[Folder] | None = Field(None, description="All that the feed is to be in.")

    def given(self) -> dict[str, Any]:
        names = {"custom_title": self.custom_title, "folders": self.folders or []}
        return {field: value for field, value in names.items() if field in self.model_fields_set}


class SubscriptionChange(Names):
    """A field that is left out stays as it is."""


class NewSubscription(Names):
    url: Source | None = None
    feed_id: Id | None = Field(None, strict=True, description="A listed feed, in place of `url`.")

    @model_validator(mode="after")
    def _names_one_feed(self) -> Self:
        if (self.url is None) == (self.feed_id is None):
            raise ValueError("give either url or feed_id")
        return self


class Subscription(Feed):
    custom_title: str | None
    folders: list[str]


class FollowedFeed(Subscription):
    others: list[Candidate] = Field(description="The site's other feeds.")


class Feeds(BaseModel):
    feeds: list[Subscription]


class SkippedLine(BaseModel):
    line: int
    text: str
    cause: str


class Imported(BaseModel):
    read: int
    new_feeds: int
    followed: int
    skipped: list[SkippedLine]


@routes.add(
    "POST",
    f"{USER}/subscriptions",
    {201: FollowedFeed, 200: FollowedFeed, 202: Pending},
    parameters=OfUser,
    body=NewSubscription,
    scope=Scope.READER,
)
async def subscribe(call: Call, of: OfUser, body: NewSubscription) -> web.Response:
    """Follow a site or a feed.

    201 for a new subscription, 200 for one that exists, and 422 if no feed can be had. After 10
    seconds, 202 with a Location to ask for the result.
    """
    db, url = call.db, body.url or ""
    await subscriptions.check_names(db, of.user, body.custom_title, body.folders or [])

    async def answer(followed: Followed) -> Answer:
        own = await subscriptions.arrange(db, of.user, followed.feed.id, **body.given())
        return 201 if followed.is_new else 200, own.as_dict() | {"others": followed.others}

    async def work() -> Answer:
        following = call.app.following
        return await answer(await following.follow(of.user, url, most=MAX_SUBSCRIPTIONS))

    if body.feed_id is None:
        return await call.server.tasks.answer(url, work, of.user)
    status, document = await answer(await subscriptions.follow_listed(db, of.user, body.feed_id))
    return json_response(document, status)


@routes.add(
    "GET",
    f"{USER}/subscriptions",
    {200: Feeds},
    parameters=OfUser,
    scope=Scope.READER,
)
async def list_subscriptions(call: Call, of: OfUser) -> web.Response:
    """List the feeds that a user follows."""
    followed = await subscriptions.subscriptions(call.db, of.user)
    return json_response({"feeds": [subscription.as_dict() for subscription in followed]})


@routes.add(
    "PATCH",
    f"{USER}/subscriptions/{{feed_id}}",
    {200: Subscription},
    parameters=OfSubscription,
    body=SubscriptionChange,
    max_body=_MAX_NAMES_BODY,
    scope=Scope.READER,
)
async def change_subscription(
    call: Call, of: OfSubscription, body: SubscriptionChange
) -> web.Response:
    """Give a followed feed the user's own title, or other folders."""
    changed = await subscriptions.arrange(call.db, of.user, of.feed_id, **body.given())
    return json_response(changed.as_dict())


@routes.add(
    "DELETE",
    f"{USER}/subscriptions/{{feed_id}}",
    {204: None},
    parameters=OfSubscription,
    scope=Scope.READER,
)
async def unsubscribe(call: Call, of: OfSubscription) -> web.Response:
    """Unfollow a feed, if the user follows it."""
    db = call.db
    if feed := await records.by_id(db, of.feed_id):
        await subscriptions.unfollow(db, of.user, feed.id)
    return web.Response(status=204)


@routes.add("GET", f"{USER}/opml", {200: _OPML}, parameters=OfUser, scope=Scope.READER)
async def export_opml(call: Call, of: OfUser) -> web.Response:
    """Export a user's subscriptions as OPML."""
    followed = await subscriptions.export(call.db, of.user)
    return web.Response(body=opml.write(followed), content_type=_OPML, charset="utf-8")


@routes.add(
    "POST",
    f"{USER}/opml",
    {200: Imported},
    parameters=OfUser,
    body=_OPML,
    scope=Scope.READER,
)
async def import_opml(call: Call, of: OfUser) -> web.Response:
    """Follow the feeds of an OPML file, a CSV file or a list of URLs, all or none."""
    body = await read_body(call.request, MAX_BODY)
    return json_response(await import_own(call.db, call.settings, of.user, body))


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


class Password(BaseModel):
    user: str
    password: str


@routes.add("POST", f"{USER}/password", {200: Password}, parameters=OfUser, scope=Scope.READER)
async def new_password(call: Call, of: OfUser) -> web.Response:
    """Make a new random password for a user, and end the old one's sessions.

    It is given this once, and opens that user's personal page and RSS apps alone.
    """
    password = await credentials.new_password(call.db, of.user)
    return json_response({"user": of.user, "password": password})
