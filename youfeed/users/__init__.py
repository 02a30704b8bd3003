"""Users: what they follow, and their timelines."""

from youfeed.users.store.subscriptions import carry_over, export, followed, named, unfollow
from youfeed.users.store.timelines import Position, Query, matching, timeline
from youfeed.users.types import ADMIN, MAX_USER_LENGTH

__all__ = [
    "ADMIN",
    "MAX_USER_LENGTH",
    "Position",
    "Query",
    "carry_over",
    "export",
    "followed",
    "matching",
    "named",
    "timeline",
    "unfollow",
]
