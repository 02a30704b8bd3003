"""An operator's interventions, each of which is recorded. None of them sends a request."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from youfeed import alerts, entries, feeds, fetch
from youfeed.admin.store import overviews, record
from youfeed.admin.types import WITHOUT_NOTE, Action, Coverage, Operator
from youfeed.alerts.types import NewWebhook
from youfeed.db.database import Database
from youfeed.display import count
from youfeed.errors import ROBOTS, UsageError
from youfeed.feeds import Filter, Summary
from youfeed.fetch.rules.hosts import is_public_suffix, opt_out
from youfeed.urls import Url, masked, parse_host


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
    await fetch.place_hold(db, opt_out(host))
    await feeds.show_holds(db, host)
    covered, purged = await overviews.count_feeds(db, host), 0
    await record.add(db, by, Action.BLOCK, f"{host}, with {count(covered, 'feed')}", host)
    if purge:
        purged = await _purge(db, host)
        detail = f"{count(purged, 'entry', 'entries')} of {host} deleted"
        await record.add(db, by, Action.PURGE, detail, host)
    return Blocked(host, covered, purged, await _hint(db, host, covered))


async def unblock(db: Database, host: str, by: Operator = WITHOUT_NOTE) -> Unblocked:
    host = parse_host(host)
    was_held = bool(await feeds.held_hosts(db, host))
    await fetch.lift_holds(db, host)
    released = await feeds.show_holds(db, host)
    restarted = max(released, await feeds.restart_host(db, host))
    if was_held or restarted:
        detail = f"{host}, with {count(restarted, 'feed')} restarted"
        await record.add(db, by, Action.UNBLOCK, detail, host)
    return Unblocked(host, restarted, await fetch.opted_out_under(db, host), was_held)


async def resume(db: Database, which: Filter, by: Operator = WITHOUT_NOTE) -> list[Summary]:
    """Returns the chosen feeds as they are afterwards: a hold on the host outlasts this."""
    before = await feeds.listing(db, which)
    # Or our copy would forbid them again at once.
    kept_out = await feeds.by_ids(db, [feed.id for feed in before if feed.cause in ROBOTS])
    urls = {url for feed in kept_out for url in (feed.url, feed.poll.health.failed_origin) if url}
    await fetch.outdate_robots(db, list({Url.parse(url).origin for url in urls}))
    ids = [feed.id for feed in before]
    await feeds.restart(db, ids)
    after = await feeds.listing(db, Filter(ids=ids))
    freed = {feed.id for feed in after if not feed.cause}
    details = {f.id: f"It was {f.state} ({f.cause})" for f in before if f.cause and f.id in freed}
    await record.add_for_feeds(db, by, Action.RESUME, details)
    return after


async def add_webhook(
    db: Database, address: str, events: list[alerts.Event], by: Operator
) -> NewWebhook:
    new = await alerts.add_webhook(db, address, events)
    await record.add(db, by, Action.ADD_WEBHOOK, f"Webhook {new.id}, at {masked(new.url)}")
    return new


async def remove_webhook(db: Database, webhook_id: int, by: Operator) -> None:
    await alerts.remove_webhook(db, webhook_id)
    await record.add(db, by, Action.REMOVE_WEBHOOK, f"Webhook {webhook_id}")


async def restore(db: Database, path: Path) -> tuple[datetime, bool]:
    """Returns when the backup was made, and whether the target had something of its own."""
    from youfeed.db.backup import restoring  # It imports Alembic, which takes a second.

    async with restoring(db, path) as (made_at, kept, restored):
        record_so_far = kept.get("operator_actions", [])
        purged = {row["host"] for row in record_so_far if row["action"] == Action.PURGE}
        for host in {hold["host"] for hold in kept.get("holds", [])}:
            await feeds.show_holds(restored, host)
            if host in purged and host in await fetch.opted_out_under(restored, host):
                await _purge(restored, host)
        for takedown in kept.get("takedowns", []):
            await entries.take_down(restored, takedown["url"])
    return made_at, bool(kept)


async def _blockable(db: Database, given: str, *, purge: bool) -> str:
    host = parse_host(given)
    # Any name without a dot passes for a suffix, but one with feeds of its own is a server's.
    if is_public_suffix(host) and (
        "." in host or not await feeds.listing(db, Filter(exact_host=host))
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
    purged = await entries.purge(db, await feeds.forget_responses(db, host))
    # Again, as after a quick `unblock` a poll may have vouched for entries that are gone now.
    await feeds.forget_responses(db, host)
    return purged
