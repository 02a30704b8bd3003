"""What several topics of the API take or give. A topic keeps the rest beside its routes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, Protocol

from aiohttp import web
from pydantic import BaseModel, Field

from youfeed.accounts.credentials import MAX_USER_LENGTH
from youfeed.feeds.types import State
from youfeed.urls import MAX_URL_LENGTH
from youfeed.web import cursors
from youfeed.web.routing import Body, json_response

USER = "/v1/users/{user}"
MAX_PAGE = 1000
_NO_NUL = r"^[^\x00]*$"

Id = Annotated[int, Field(ge=0, le=2**63 - 1)]
Cursor = Annotated[str, Field(max_length=100, pattern=r"^[A-Za-z0-9_-]*$")]
Source = Annotated[
    str,
    Field(
        min_length=1,
        max_length=MAX_URL_LENGTH,
        description="A domain, a page or a feed.",
        examples=["ansa.it"],
    ),
]


class OfUser(BaseModel):
    user: str = Field(
        min_length=1,
        max_length=MAX_USER_LENGTH,
        pattern=_NO_NUL,
        description="Any string that the reader knows the user by.",
    )


class Address(Body):
    url: Source


class Feed(BaseModel):
    id: int
    url: str
    title: str | None
    site_url: str | None
    state: State
    reason: str | None = Field(description="Why it is in that state, in words.")
    cause: str | None = Field(description="The same as a stable code.")
    followers: int
    last_status: int | None
    last_polled_at: datetime | None
    next_poll_at: datetime | None
    interval_seconds: int | None
    description: str | None
    language: str | None = Field(description="A language tag, such as `it-IT`.")
    icon_url: str | None
    listed: bool = Field(description="Whether the catalogue shows it to all users.")


class Candidate(BaseModel):
    url: str
    title: str | None


class Enclosure(BaseModel):
    """A sound or video file."""

    url: str
    type: str
    length: int | None = Field(description="In bytes.")


class Entry(BaseModel):
    id: int
    feed_id: int
    url: str | None
    title: str | None
    summary: str | None
    author: str | None
    image_url: str | None
    published_at: datetime
    first_seen_at: datetime
    story_id: int | None = Field(description="Null until the entry is grouped.")
    edited_at: datetime | None = Field(description="When we saw its last edit.")
    backlog: bool = Field(
        description="It came with its feed's first read, or was two days old when found."
    )
    restricted: bool = Field(description="Only for those who followed an old address of its feed.")
    categories: list[str]
    enclosures: list[Enclosure]


class Pending(BaseModel):
    status: Literal["pending"]
    location: str


class Problem(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    retry_after: int | None = Field(None, description="Seconds after which trying again can help.")
    age: int | None = Field(None, description="Only on an answer from memory: its age in seconds.")


class Paging(BaseModel):
    limit: int = Field(MAX_PAGE, ge=1, le=MAX_PAGE)
    cursor: Cursor = ""


class _HasId(Protocol):
    @property
    def id(self) -> int: ...


def page(name: str, by_id: Sequence[_HasId], asked: Paging) -> web.Response:
    after = cursors.to_id(asked.cursor) if asked.cursor else 0
    rest = [one for one in by_id if one.id > after]
    next_cursor = cursors.of_id(rest[asked.limit - 1].id) if len(rest) > asked.limit else None
    return json_response({name: rest[: asked.limit], "next_cursor": next_cursor})
