"""A user is an opaque name that needs no registration."""

from dataclasses import dataclass, field

from youfeed.feeds.types import Candidate, Summary

MAX_USER_LENGTH = 200
# The user on whose behalf the operator follows feeds.
ADMIN = "admin"


@dataclass(frozen=True)
class Followed:
    feed: Summary
    is_new: bool
    new_entries: int = 0
    others: list[Candidate] = field(default_factory=list)
    # Why the first request has yet to be made, if it has.
    delay: str | None = None
