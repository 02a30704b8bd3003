"""An operator's interventions, each of which is recorded. None of them sends a request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from youfeed.accounts import keys
from youfeed.admin import overviews, record
from youfeed.admin.overviews import Coverage
from youfeed.admin.record import WITHOUT_NOTE, Action, Operator
from youfeed.alerts import webhooks
from youfeed.alerts.webhooks import Event, NewWebhook
from youfeed.db.connector import Connection
from youfeed.db.database import Database
from youfeed.display import as_dict, count, duration, parse_duration, printable
from youfeed.entries import deletion
from youfeed.errors import ROBOTS, Cause, NotFound, UsageError, YoufeedError
from youfeed.feeds import catalogue, holds, listing, records
from youfeed.feeds.candidates import has_other_content
from youfeed.feeds.listing import Filter
from youfeed.feeds.moves import Mover
from youfeed.feeds.types import Feed, Summary
from youfeed.fetch import failures, hosts, request_log, responses, robots
from youfeed.fetch.hosts import is_public_suffix, opt_out
from youfeed.ops.backup import restoring
from youfeed.parsing.links import feed_address
from youfeed.settings import Settings
from youfeed.urls import Url, masked, parse_host, readings, shown, without_tokens

MAX_TITLE = 200
# So many entries are named in a takedown's preview.
_MOST_NAMED = 5


# Hosts


@dataclass(frozen=True)
class Blocked:
    host: str
    # All that it covers.
    feeds: int
    purged_entries: int
    hint: str | None = None


@dataclass(frozen=True)
class BlockPreview:
    host: str
    covers: Coverage
    hint: str | None


@dataclass(frozen=True)
class Unblocked:
    host: str
    feeds: int
    # Its subdomains that have an opt-out of their own.
    still_opted_out: list[str]
    # Whether it had an opt-out or a pause.
    was_held: bool


async def preview_block(db: Database, given: str, *, purge: bool = False) -> BlockPreview:
    host = await _blockable(db, given, purge=purge)
    covers = await overviews.coverage(db, host)
    return BlockPreview(host, covers, await _hint(db, host, covers.feeds))


async def block(
    db: Database, given: str, *, purge: bool = False, by: Operator = WITHOUT_NOTE
) -> Blocked:
    """Every turn is checked against the holds, so this reaches all workers at once."""
    host = await _blockable(db, given, purge=purge)
    await hosts.place_hold(db, opt_out(host))
    await holds.show_holds(db, host)
    covered, purged = await overviews.count_feeds(db, host), 0
    await record.add(db, by, Action.BLOCK, f"{host}, with {count(covered, 'feed')}", host)
    if purge:
        purged = await _purge(db, host)
        detail = f"{count(purged, 'entry', 'entries')} of {host} deleted"
        await record.add(db, by, Action.PURGE, detail, host)
    return Blocked(host, covered, purged, await _hint(db, host, covered))


async def unblock(db: Database, host: str, by: Operator = WITHOUT_NOTE) -> Unblocked:
    host = parse_host(host)
    was_held = bool(await holds.held_hosts(db, host))
    await hosts.lift_holds(db, host)
    released = await holds.show_holds(db, host)
    restarted = max(released, await records.restart_host(db, host))
    if was_held or restarted:
        detail = f"{host}, with {count(restarted, 'feed')} restarted"
        await record.add(db, by, Action.UNBLOCK, detail, host)
    return Unblocked(host, restarted, await hosts.opted_out_under(db, host), was_held)


async def _blockable(db: Database, given: str, *, purge: bool) -> str:
    host = parse_host(given)
    # Any name without a dot passes for a suffix, but one with feeds of its own is a server's.
    if is_public_suffix(host) and (
        "." in host or not await listing.listing(db, Filter(exact_host=host))
    ):
        raise UsageError(
            f"{host} is a public suffix, so blocking it would stop every site under it: "
            f"name one site, such as example.{host}."
        )
    if purge and re.search(r"[/?].", given.strip().split("://", 1)[-1]):
        raise UsageError(
            f"That is one page's address, but a purge deletes every entry of {host}: give the "
            "host alone, or withdraw one article with a takedown."
        ).with_hint("`youfeed takedown URL` does that.")
    return host


async def _hint(db: Database, host: str, covered: int) -> str | None:
    hints = []
    if not covered:
        hints.append(f"No feed is on {host} or its subdomains: check the spelling.")
    parent = host.removeprefix("www.")
    if parent != host and not is_public_suffix(parent):
        others = count(await overviews.count_feeds(db, parent) - covered, "feed")
        hints.append(
            f"This leaves out {parent} and its other subdomains, with {others}: block {parent} "
            "to cover the whole site."
        )
    return " ".join(hints) or None


async def _purge(db: Database, host: str) -> int:
    purged = await deletion.purge(db, await records.forget_responses(db, host))
    # Again, as after a quick `unblock` a poll may have vouched for entries that are gone now.
    await records.forget_responses(db, host)
    return purged


# Feeds


@dataclass(frozen=True)
class Moved:
    feed: Summary
    # Whether another feed had that address.
    was_merged: bool
    warning: str | None


@dataclass(frozen=True)
class FeedOptions:
    """As they were typed. None leaves one as it is."""

    # A duration, or "auto".
    interval: str | None = None
    # Or "default".
    user_agent: str | None = None
    # Empty for the feed's own.
    title: str | None = None
    listed: bool | None = None


async def resume(db: Database, which: Filter, by: Operator = WITHOUT_NOTE) -> list[Summary]:
    """Returns the chosen feeds as they are afterwards: a hold on the host outlasts this."""
    before = await listing.listing(db, which)
    # Or our copy would forbid them again at once.
    kept_out = await records.by_ids(db, [feed.id for feed in before if feed.cause in ROBOTS])
    urls = {url for feed in kept_out for url in (feed.url, feed.poll.health.failed_origin) if url}
    await robots.outdate_robots(db, list({Url.parse(url).origin for url in urls}))
    ids = [feed.id for feed in before]
    await records.restart(db, ids)
    after = await listing.listing(db, Filter(ids=ids))
    freed = {feed.id for feed in after if not feed.cause}
    details = {f.id: f"It was {f.state} ({f.cause})" for f in before if f.cause and f.id in freed}
    await record.add_for_feeds(db, by, Action.RESUME, details)
    return after


async def move(
    db: Database, mover: Mover, name: str, address: str, by: Operator = WITHOUT_NOTE
) -> Moved:
    feed, url = await records.resolve(db, name), feed_address(readings(address)[0])
    warning = await warning_for_move(db, url)
    moved = await listing.summary(db, await mover.move(feed.id, url))
    detail = f"From {shown(feed.url)} to {moved.url}"
    await record.add_for_feeds(db, by, Action.MOVE, {moved.id: detail})
    return Moved(moved, moved.id != feed.id, warning)


async def warning_for_move(db: Database, url: Url) -> str | None:
    if not (cause := await _known_failure(db, url)):
        return None
    return without_tokens(
        f"{url} gave no feed when it was last asked for ({cause}): check it, and move the feed "
        "again if the address is wrong."
    )


async def _known_failure(db: Database, url: Url) -> Cause | None:
    there = await records.by_url(db, url)
    if there and there.url == url.full and there.poll.last_polled_at:
        return there.poll.health.cause
    [past] = await failures.recall_failures(db, [url])
    if past:
        return past.cause
    if (status := await request_log.last_status(db, url) or 0) >= 400:
        problem = responses.problem(url, status, {}, b"")
        return problem.cause if problem else None
    return Cause.NOT_A_FEED if await has_other_content(db, url) else None


async def set_options(
    db: Database, settings: Settings, chosen: Sequence[Feed], options: FeedOptions, by: Operator
) -> None:
    """All of them to all the feeds, or nothing if one is refused."""
    seconds = _seconds(options.interval, settings) if options.interval else None
    agent = options.user_agent if options.user_agent != "default" else None
    agent = settings.checked_user_agent(agent) if agent else None
    if (title := options.title) and (len(title) > MAX_TITLE or printable(title) != title):
        raise UsageError(f"A title takes at most {MAX_TITLE} printable characters.")
    for feed in chosen:
        if options.listed and Url.parse(feed.url).userinfo:
            raise YoufeedError(
                f"Feed {feed.id} has a password in its URL, so it cannot be listed: "
                "move it to a public URL."
            ).with_hint("`youfeed move` does that.")
    given = [f"{name}: {value!r}" for name, value in as_dict(options).items() if value is not None]
    for feed in chosen:
        if options.listed is not None:
            await catalogue.set_listed(db, feed.id, options.listed)
        if options.interval is not None:
            await records.set_interval(db, feed.id, seconds, settings.min_interval)
        if title is not None:
            await catalogue.set_title(db, feed.id, title.strip() or None)
        if options.user_agent is not None:
            await records.set_user_agent(db, feed.id, agent)
        await record.add_for_feeds(db, by, Action.SET, {feed.id: ", ".join(given)})


def _seconds(interval: str, settings: Settings) -> float | None:
    if interval == "auto":
        return None
    try:
        seconds = parse_duration(interval)
    except ValueError as error:
        raise UsageError(f"The interval {printable(interval)} is not valid: {error}.") from None
    if seconds < settings.min_interval:
        raise UsageError(
            f"No feed is polled more often than every {duration(settings.min_interval)}, as "
            "webmasters were promised: give a longer interval, or lower YOUFEED_MIN_INTERVAL."
        )
    return seconds


# Articles


@dataclass(frozen=True)
class TakenDown:
    url: str
    deleted_entries: int

    @property
    def sentence(self) -> str:
        if not self.deleted_entries:
            return (
                f"No entry links to {self.url}, so nothing was deleted. It is kept out from now on."
            )
        return (
            f"{self.url} is taken down: {count(self.deleted_entries, 'entry', 'entries')} deleted."
        )


@dataclass(frozen=True)
class Undone:
    url: str
    # Those that listed the article. It comes back with the next poll of each that still does.
    feeds: int


@dataclass(frozen=True)
class TakedownPreview:
    url: str
    entries: int
    headlines: list[str]
    # If no entry has that link: the id, link and title of some that may have been meant.
    near: list[tuple[int, str, str | None]]


async def preview_takedown(db: Database, address: str) -> TakedownPreview:
    """What `take_down` would do now."""
    url = _article(address)
    if ids := await deletion.linking_to(db, url):
        return TakedownPreview(
            url, len(ids), await overviews.headlines_of(db, ids, _MOST_NAMED), []
        )
    return TakedownPreview(url, 0, [], await overviews.links_like(db, Url.parse(url), _MOST_NAMED))


async def take_down(db: Database, address: str, by: Operator = WITHOUT_NOTE) -> TakenDown:
    """It also keeps out an article that no feed has listed yet."""
    url = _article(address)
    deleted = await deletion.take_down(db, url)
    detail = f"{url}: {count(deleted, 'entry', 'entries')} deleted"
    await record.add(db, by, Action.TAKEDOWN, detail, Url.parse(url).host)
    return TakenDown(url, deleted)


async def undo_takedown(db: Database, address: str, by: Operator = WITHOUT_NOTE) -> Undone:
    url = _article(address)

    async def lift(connection: Connection) -> Undone:
        if (feed_ids := await deletion.lift_takedown(connection, url)) is None:
            raise NotFound(f"{url} is not taken down.").with_hint(
                "`youfeed takedown` lists what is."
            )
        # A feed that has not changed since would answer 304, and the article would stay out.
        await records.read_again(connection, feed_ids)
        await record.add(connection, by, Action.UNDO_TAKEDOWN, url, Url.parse(url).host)
        return Undone(url, len(feed_ids))

    return await db.transaction(lift)


def _article(address: str) -> str:
    _, hash_sign, fragment = address.strip().partition("#")
    return f"{readings(address)[0]}{hash_sign}{printable(fragment)}"


# The installation


async def add_key(db: Database, name: str, scope: keys.Scope, by: Operator) -> keys.NewKey:
    new = await keys.add(db, name, scope)
    await record.add(db, by, Action.ADD_KEY, f"'{name}', with the scope {scope}")
    return new


async def revoke_key(db: Database, name: str, by: Operator) -> None:
    await keys.revoke(db, name)
    await record.add(db, by, Action.REVOKE_KEY, f"'{printable(name)}'")


async def add_webhook(db: Database, address: str, events: list[Event], by: Operator) -> NewWebhook:
    new = await webhooks.add_webhook(db, address, events)
    await record.add(db, by, Action.ADD_WEBHOOK, f"Webhook {new.id}, at {masked(new.url)}")
    return new


async def remove_webhook(db: Database, webhook_id: int, by: Operator) -> None:
    await webhooks.remove_webhook(db, webhook_id)
    await record.add(db, by, Action.REMOVE_WEBHOOK, f"Webhook {webhook_id}")


async def restore(db: Database, path: Path) -> tuple[datetime, bool]:
    """Returns when the backup was made, and whether the target had something of its own."""
    async with restoring(db, path) as (made_at, kept, restored):
        record_so_far = kept.get("operator_actions", [])
        purged = {row["host"] for row in record_so_far if row["action"] == Action.PURGE}
        for host in {hold["host"] for hold in kept.get("holds", [])}:
            await holds.show_holds(restored, host)
            if host in purged and host in await hosts.opted_out_under(restored, host):
                await _purge(restored, host)
        for takedown in kept.get("takedowns", []):
            await deletion.take_down(restored, takedown["url"])
    return made_at, bool(kept)
