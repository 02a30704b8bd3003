"""Feeds: their records, how they are found, and how they move and merge."""

from youfeed.feeds.store.adjusting import (
    forget_responses,
    read_again,
    replan,
    restart,
    restart_host,
    rewind_polls,
    set_interval,
    set_user_agent,
    wake_after_robots,
)
from youfeed.feeds.store.browsing import MOST_BROWSED, Order, browse
from youfeed.feeds.store.catalogue import (
    forget_old_discoveries,
    listed_feed,
    publish,
    search_catalogue,
    set_listed,
    set_title,
    take_site_icon,
)
from youfeed.feeds.store.counts import count_by_state, crowded_hosts
from youfeed.feeds.store.erasing import erase, lock_unlisted, unknown_addresses
from youfeed.feeds.store.holds import (
    HostedFeeds,
    browse_holds,
    clear_expired_holds,
    held_hosts,
    others_work_on,
    show_holds,
)
from youfeed.feeds.store.listing import (
    IS_TROUBLED,
    Filter,
    any_sitemap_followed,
    listing,
    recent_polls,
    summary,
)
from youfeed.feeds.store.moves import Mover
from youfeed.feeds.store.records import (
    Described,
    add_followers,
    describe,
    end_discovery,
    ensure,
    overrule,
)
from youfeed.feeds.store.rows import by_id, by_ids, by_url, lock, lock_one, resolve
from youfeed.feeds.types import Feed, NewFeed, State, Summary

__all__ = [
    "IS_TROUBLED",
    "MOST_BROWSED",
    "Described",
    "Feed",
    "Filter",
    "HostedFeeds",
    "Mover",
    "NewFeed",
    "Order",
    "State",
    "Summary",
    "add_followers",
    "any_sitemap_followed",
    "browse",
    "browse_holds",
    "by_id",
    "by_ids",
    "by_url",
    "clear_expired_holds",
    "count_by_state",
    "crowded_hosts",
    "describe",
    "end_discovery",
    "ensure",
    "erase",
    "forget_old_discoveries",
    "forget_responses",
    "held_hosts",
    "listed_feed",
    "listing",
    "lock",
    "lock_one",
    "lock_unlisted",
    "others_work_on",
    "overrule",
    "publish",
    "read_again",
    "recent_polls",
    "replan",
    "resolve",
    "restart",
    "restart_host",
    "rewind_polls",
    "search_catalogue",
    "set_interval",
    "set_listed",
    "set_title",
    "set_user_agent",
    "show_holds",
    "summary",
    "take_site_icon",
    "unknown_addresses",
    "wake_after_robots",
]
