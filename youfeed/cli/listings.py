"""Looking at things: feeds, entries, show, status."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import typer

from youfeed.admin import reports
from youfeed.admin.reports import Spread, bound_in_words
from youfeed.cli import access, output
from youfeed.cli.common import (
    AnyUser,
    ByHost,
    ByReason,
    ByStaleness,
    ByState,
    FeedName,
    Json,
    feed_filter,
    with_database,
)
from youfeed.db.database import Database
from youfeed.display import as_dict, count, duration, iso, printable, to_json
from youfeed.entries import changes
from youfeed.entries.entry import Entry
from youfeed.errors import HINTS, DatabaseUnavailable, UsageError
from youfeed.feeds import records, stream, types
from youfeed.reading import stories, subscriptions, timelines
from youfeed.reading.types import Query, Story, StoryOrder
from youfeed.settings import Settings
from youfeed.urls import without_tokens

commands = typer.Typer()
_HINTS_BY_STATE = {"blocked": "`youfeed resume` does that.", "gone": "`youfeed move` does that."}

_PAGE = 5000

InFolder = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Only this folder of the user's, nested ones too."),
]


@commands.command("feeds")
def list_feeds(
    user: AnyUser = None,
    state: ByState = None,
    reason: ByReason = None,
    host: ByHost = None,
    stale: ByStaleness = None,
    folder: InFolder = None,
    search: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Each word is part of the title, host or URL."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List feeds, with their state and next poll."""
    which = replace(feed_filter(state, reason, host, stale), search=search and printable(search))
    _needs_user(user, folder=folder)
    if user is None:
        print_feeds(with_database(lambda db, _: subscriptions.followed(db, None, which)), as_json)
        return
    listed = with_database(lambda db, _: subscriptions.subscriptions(db, user, which, folder))
    _print_feed_rows([own.as_dict() for own in listed], as_json)


def _needs_user(user: str | None, **options: object) -> None:
    for name, value in options.items():
        if value and user is None:
            raise UsageError(f"--{name} is about one user's feeds: name the user with --user.")


def print_feeds(listed: list[types.Summary], as_json: bool) -> None:
    _print_feed_rows(list(map(as_dict, listed)), as_json)


def _print_feed_rows(listed: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        output.print_json(listed)
        return
    rows = [
        feed
        | {
            "every": feed["interval_seconds"] and duration(feed["interval_seconds"]),
            "title": feed.get("custom_title") or feed["title"],
            "url": without_tokens(feed["url"]),
            "folders": ", ".join(feed.get("folders", ())) or None,
        }
        for feed in listed
    ]
    columns = {"ID": "id", "STATE": "state", "CAUSE": "cause", "EVERY": "every"}
    columns |= {"NEXT POLL": "next_poll_at", "TITLE": "title", "FOLDERS": "folders", "URL": "url"}
    output.table(rows, columns, "No feeds: `youfeed add SOURCE` follows one.")
    if any(feed["cause"] for feed in listed):
        output.say()
        output.say("`youfeed show ID` gives a feed's reason in words.")


@commands.command("entries")
def list_entries(
    user: AnyUser = None,
    feed: Annotated[
        str | None,
        # Under Typer 0.27.3 the first release takes the second spelling alone.
        typer.Option("--feed", metavar="FEED", help="Only this id or URL."),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="At most N; 0 is all.")] = 50,
    search: Annotated[
        str | None,
        typer.Option(metavar="QUERY", help='All these words; also "a phrase", -word and OR.'),
    ] = None,
    folder: InFolder = None,
    unread: Annotated[bool, typer.Option("--unread", help="Only the user's unread ones.")] = False,
    saved: Annotated[bool, typer.Option("--saved", help="Only the user's saved ones.")] = False,
    follow: Annotated[
        bool,
        typer.Option(
            "--follow", help="Then print entries as they arrive; with --json, an object a line."
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """List entries, newest first."""
    _needs_user(user, folder=folder, unread=unread, saved=saved)

    async def work(db: Database, _: Settings) -> None:
        feed_id = (await records.resolve(db, feed)).id if feed else None
        query = Query(
            user, feed_id, search, folder=folder, read=False if unread else None, saved=saved
        )
        start = await changes.present(db) if follow else None
        listed = await _newest(db, query, limit)
        if start:
            await _tail(db, query, start, listed, as_json)
        elif as_json:
            output.print_json(listed)
        else:
            columns = {"PUBLISHED": "published_at", "FEED": "feed_id", "TITLE": "title"}
            output.table(listed, columns | {"URL": "url"}, "No entries.")

    with suppress(KeyboardInterrupt):
        with_database(work)


async def _newest(db: Database, query: Query, limit: int) -> list[Entry]:
    listed: list[Entry] = []
    position = None
    while room := min(limit - len(listed), _PAGE) if limit else _PAGE:
        page, position = await timelines.timeline(db, query, room, position)
        listed += page
        if not position:
            break
    return listed


async def _tail(
    db: Database,
    query: Query,
    cursor: changes.Cursor,
    newest: list[Entry],
    as_json: bool,
) -> None:
    def show(entry: Entry) -> None:
        line = f"{iso(entry.published_at)}  {entry.feed_id}  {entry.title}  {entry.url}"
        output.say(to_json(entry) if as_json else line)

    for entry in reversed(newest):
        show(entry)
    while True:
        with suppress(DatabaseUnavailable):
            page = await stream.read(db, cursor, 500, grouping=False)
            wanted = await timelines.matching(db, query, [entry.id for entry in page.entries])
            for entry in page.entries:
                if entry.id in wanted and entry not in newest:
                    show(entry)
            cursor, newest = page.cursor, []
            if page:
                continue
        await asyncio.sleep(0.25)


@commands.command()
def show(feed: FeedName, as_json: Json = False) -> None:
    """Explain one feed: its state, its recent polls, and why the next is when it is."""
    report = with_database(lambda db, _: reports.show(db, feed))
    if as_json:
        output.print_json(report)
        return
    output.facts(
        [
            (f"Feed {report['id']}", report["title"] or "(no title)"),
            ("URL", without_tokens(report["url"])),
            ("Site", report["site_url"]),
            ("State", report["state"] + (f" ({report['cause']})" if report["cause"] else "")),
            ("Followers", report["followers"]),
            ("Last read", report["last_success_at"]),
            ("Last new entry", report["last_entry_at"]),
            ("Redirects to", report["moving_to"]),
            ("User-Agent", report["user_agent"]),
            ("Hub", report["hub_url"]),
            ("Hub's problem", report["hub_problem"]),
            ("Pushed until", report["pushed_until"]),
        ]
    )
    output.say()
    hint = HINTS.get(report["cause"]) or _HINTS_BY_STATE.get(report["state"], "")
    output.say(f"{report['explanation']} {hint}".strip())
    output.say()
    columns = {"POLLED": "polled_at", "OUTCOME": "outcome", "STATUS": "status"}
    columns |= {"NEW": "new_entries", "EDITED": "edited_entries"}
    output.table(report["polls"], columns, "It has not been polled yet.")


@commands.command()
def status(as_json: Json = False) -> None:
    """Count feeds and entries, and name whatever needs attention."""
    report = with_database(reports.status)
    if as_json:
        output.print_json(report)
        return

    day = report["last_day"]

    def tally(counts: dict[str, int]) -> str | None:
        return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number) or None

    output.facts(
        [
            ("Feeds", f"{report['feeds']:,}"),
            ("By state", tally(report["states"])),
            ("By reason", tally(report["reasons"])),
            ("Entries", f"{'' if report['entries_exact'] else 'about '}{report['entries']:,}"),
            ("Overdue", f"{report['overdue']:,}"),
            ("Workers", report["workers"]),
            ("Stories", _grouping(report["story_lag_seconds"])),
            *((f"Webhook {one.id}", access.summary(one)) for one in report["webhooks"]),
            ("Hosts", tally({state: report[f"{state}_hosts"] for state in ("paused", "blocked")})),
            (
                "Polls in a day",
                f"{day.polls:,}, {day.share_of_304s:.0%} 304" if day.polls else None,
            ),
            ("Failed in a day", tally(day.failures)),
            ("Polling lag", _spread(day.schedule_lag)),
            ("Entries' delay", _spread(day.entry_delay)),
        ]
    )
    for warning in report["warnings"]:
        output.say(f"Warning: {warning}")


def _spread(spread: Spread | None) -> str | None:
    if not spread:
        return None
    return f"half {bound_in_words(spread.median)}, 95% {bound_in_words(spread.p95)}"


def _grouping(lag: float | None) -> str:
    if lag is None:
        return "off"
    return f"{duration(round(lag))} behind" if lag >= 2 else "up to date"


_STORIES_A_PAGE = 1000
_HEADLINES = 5


@commands.command("stories")
def list_stories(
    user: AnyUser = None,
    order: Annotated[
        StoryOrder, typer.Option(help="By sources and age, or by age alone.")
    ] = StoryOrder.TOP,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="At most N; 0 is all.")] = 20,
    as_json: Json = False,
) -> None:
    """Show each event once, with the headlines that report it.

    Without --user, of the listed feeds and those that admin follows.
    """

    async def work(db: Database, settings: Settings) -> None:
        found = await _first(
            db, Query(user, listed=user is None, or_admins=user is None), order, limit
        )
        if as_json:
            output.print_json([story.as_json(with_marks=user is not None) for story in found])
        elif found:
            for story in found:
                _print(story)
        elif not settings.stories:
            output.say("No stories, as YOUFEED_STORIES is off.")
        elif user is None:
            output.say("No recent stories in the listed feeds or admin's: --user U shows a user's.")
        else:
            output.say("No recent stories in this user's feeds.")

    with_database(work)


async def _first(db: Database, query: Query, order: StoryOrder, limit: int) -> list[Story]:
    found: list[Story] = []
    start = None
    while True:
        room = min(limit - len(found), _STORIES_A_PAGE) if limit else _STORIES_A_PAGE
        page, start = await stories.front_page(db, query, order, room, start)
        found += page
        if start is None or len(found) == limit:
            return found


def _print(story: Story) -> None:
    output.say(story.title or "(no title)")
    output.say(f"  story {story.id}, {count(story.sources, 'source')}, {iso(story.published_at)}")
    for marked in story.entries[:_HEADLINES]:
        entry = marked.entry
        title = entry.title if entry.title != story.title else None
        output.say(f"  - {'  '.join(filter(None, (title, entry.url))) or f'entry {entry.id}'}")
    if len(story.entries) > _HEADLINES:
        output.say(f"  and {len(story.entries) - _HEADLINES:,} more")
    output.say()
