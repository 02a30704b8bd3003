"""What the API takes and gives. These validate requests and generate the OpenAPI document."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from youfeed.feeds import State
from youfeed.urls import MAX_URL_LENGTH
from youfeed.users import MAX_USER_LENGTH

MAX_PAGE = 1000
_NO_NUL = r"^[^\x00]*$"
_CURSOR = r"^[A-Za-z0-9_-]*$"

Id = Annotated[int, Field(ge=0, le=2**63 - 1)]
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


class OfSubscription(OfUser):
    feed_id: Id


class TimelineQuery(OfUser):
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    cursor: str = Field("", max_length=100, pattern=_CURSOR, description="The last `next_cursor`.")
    feed: Id | None = Field(None, description="Only this feed's entries.")
    q: str = Field("", max_length=500, description="Words that the title or excerpt must hold.")


class StreamQuery(BaseModel):
    cursor: str = Field(
        "",
        max_length=100,
        pattern=_CURSOR,
        description="The last `next_cursor`, `now` for the present, or none for the oldest.",
    )


class ChangesQuery(StreamQuery):
    limit: int = Field(200, ge=1, le=MAX_PAGE)


class OfJob(BaseModel):
    job_id: str = Field(pattern=r"^[0-9a-f]{32}$")


class Address(BaseModel):
    url: Source


class CheckRequest(Address):
    ignore_robots: bool = Field(False, strict=True, description="For a person checking one URL.")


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


class ChangedFeed(Feed):
    merged_into: int | None = Field(description="The feed that this id names from now on.")


class Candidate(BaseModel):
    url: str
    title: str | None


class FollowedFeed(Feed):
    others: list[Candidate] = Field(description="The site's other feeds.")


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


class Feeds(BaseModel):
    feeds: list[Feed]


class Candidates(BaseModel):
    feeds: list[Candidate]


class Timeline(BaseModel):
    entries: list[Entry]
    next_cursor: str | None


class Changes(BaseModel):
    entries: list[Entry] = Field(description="New and edited entries, as they are now.")
    deleted: list[int]
    feeds: list[ChangedFeed]
    next_cursor: str


class SkippedLine(BaseModel):
    line: int
    text: str
    cause: str


class Imported(BaseModel):
    read: int
    new_feeds: int
    followed: int
    skipped: list[SkippedLine]


class RobotsVerdict(BaseModel):
    allowed: bool
    rule: str | None


class Finding(BaseModel):
    code: str
    severity: Literal["error", "warning", "info"]
    message: str


class Check(BaseModel):
    url: str
    robots: RobotsVerdict
    requests: int
    findings: list[Finding]


class Pending(BaseModel):
    status: Literal["pending"]
    location: str


class Health(BaseModel):
    status: Literal["ok"]


class Problem(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    retry_after: int | None = Field(None, description="Seconds after which trying again can help.")
