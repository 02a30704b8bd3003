"""The front page: each event once, with the entries that report it."""

from collections.abc import Sequence
from datetime import datetime

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed.admin.keys import Scope
from youfeed.reading import stories, types
from youfeed.reading.stories import front_page
from youfeed.reading.types import STORIES_A_PAGE, StoryOrder
from youfeed.web import cursors
from youfeed.web.api.entries import Folder, MarkedEntry
from youfeed.web.api.models import USER, Cursor, Entry, Id, OfUser
from youfeed.web.context import Call
from youfeed.web.routing import Routes, json_response

MAX_STORIES = 200

routes = Routes()


class StoriesQuery(BaseModel):
    order: StoryOrder = Field(
        StoryOrder.TOP,
        description="`top` ranks 48 hours by sources and age; `latest` goes back a week.",
    )
    limit: int = Field(STORIES_A_PAGE, ge=1, le=MAX_STORIES)
    cursor: Cursor = Field("", description="The last `next_cursor`.")


class OwnStoriesQuery(StoriesQuery, OfUser):
    folder: Folder | None = Field(None, description="With those nested in it.")
    unread: bool = Field(False, description="Only stories that have an unread entry.")


class OfStory(BaseModel):
    story_id: Id


class OfOwnStory(OfStory, OfUser):
    pass


class Story(BaseModel):
    id: int
    title: str | None
    image_url: str | None
    sources: int = Field(description="How many sites its entries come from.")
    published_at: datetime = Field(description="Of its newest entry.")
    entries: Sequence[Entry] = Field(description="The best headline, and then newest first.")


class Stories(BaseModel):
    stories: Sequence[Story]
    next_cursor: str | None


class OwnStory(Story):
    entries: Sequence[MarkedEntry]


class OwnStories(Stories):
    stories: Sequence[OwnStory]


@routes.add("GET", "/v1/stories", {200: Stories}, parameters=StoriesQuery, scope=Scope.READER)
async def list_stories(call: Call, asked: StoriesQuery) -> web.Response:
    """Page through the stories of the listed feeds."""
    return await _page(call, types.Query(listed=True), asked)


@routes.add("GET", "/v1/stories/{story_id}", {200: Story}, parameters=OfStory, scope=Scope.READER)
async def get_story(call: Call, of: OfStory) -> web.Response:
    """Give a story, as the listed feeds report it.

    The id of a story that was merged into another gives that other.
    """
    story = await stories.story(call.db, types.Query(listed=True), of.story_id)
    return json_response(story.as_json(with_marks=False))


@routes.add(
    "GET", f"{USER}/stories", {200: OwnStories}, parameters=OwnStoriesQuery, scope=Scope.READER
)
async def list_own_stories(call: Call, asked: OwnStoriesQuery) -> web.Response:
    """Page through the stories of a user's feeds."""
    query = types.Query(asked.user, folder=asked.folder, read=False if asked.unread else None)
    return await _page(call, query, asked)


@routes.add(
    "GET",
    f"{USER}/stories/{{story_id}}",
    {200: OwnStory},
    parameters=OfOwnStory,
    scope=Scope.READER,
)
async def get_own_story(call: Call, of: OfOwnStory) -> web.Response:
    """Give a story, as a user's feeds report it."""
    story = await stories.story(call.db, types.Query(of.user), of.story_id)
    return json_response(story.as_json(with_marks=True))


async def _page(call: Call, query: types.Query, asked: StoriesQuery) -> web.Response:
    start = cursors.to_story_position(asked.cursor, asked.order) if asked.cursor else None
    page = await front_page(call.db, query, asked.order, asked.limit, start)
    return json_response(
        {
            "stories": [story.as_json(with_marks=bool(query.user)) for story in page.stories],
            "next_cursor": page.next and cursors.of_story_position(page.next),
        }
    )
