"""Users: what they follow, their folders, marks and mutes, and their timelines."""

from youfeed.users.store.counts import counts
from youfeed.users.store.folders import (
    arrange,
    check_names,
    remove_folder,
    rename_folder,
    subscriptions,
)
from youfeed.users.store.marks import mark, mark_all_read, mark_story
from youfeed.users.store.merges import carry_over
from youfeed.users.store.mutes import mutes, mutes_by_user, set_mutes
from youfeed.users.store.selections import Selection, select
from youfeed.users.store.state import delete_state, state_of
from youfeed.users.store.subscriptions import (
    export,
    follow_listed,
    followed,
    lock_user,
    named,
    unfollow,
)
from youfeed.users.store.timelines import (
    entries_by_id,
    entry_ids,
    latest_arrivals,
    matching,
    page,
    present,
    timeline,
)
from youfeed.users.stories import front_page, story
from youfeed.users.types import (
    ADMIN,
    MAX_SUBSCRIPTIONS,
    MAX_USER_LENGTH,
    AsOf,
    Counts,
    MarkedEntry,
    Page,
    Position,
    Query,
    Story,
    StoryOrder,
    StoryPage,
    StoryPosition,
    Subscription,
)

__all__ = [
    "ADMIN",
    "MAX_SUBSCRIPTIONS",
    "MAX_USER_LENGTH",
    "AsOf",
    "Counts",
    "MarkedEntry",
    "Page",
    "Position",
    "Query",
    "Selection",
    "Story",
    "StoryOrder",
    "StoryPage",
    "StoryPosition",
    "Subscription",
    "arrange",
    "carry_over",
    "check_names",
    "counts",
    "delete_state",
    "entries_by_id",
    "entry_ids",
    "export",
    "follow_listed",
    "followed",
    "front_page",
    "latest_arrivals",
    "lock_user",
    "mark",
    "mark_all_read",
    "mark_story",
    "matching",
    "mutes",
    "mutes_by_user",
    "named",
    "page",
    "present",
    "remove_folder",
    "rename_folder",
    "select",
    "set_mutes",
    "state_of",
    "story",
    "subscriptions",
    "timeline",
    "unfollow",
]
