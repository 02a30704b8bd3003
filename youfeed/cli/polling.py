"""When and how feeds are polled: poll, resume, move, set."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from youfeed.admin import actions, reports
from youfeed.admin.record import Operator
from youfeed.cli import output
from youfeed.cli.common import (
    ByHost,
    ByReason,
    ByStaleness,
    ByState,
    FeedName,
    FeedNames,
    Json,
    Note,
    feed_filter,
    with_app,
    with_database,
)
from youfeed.cli.listings import print_feeds
from youfeed.db.database import Database
from youfeed.display import as_dict, count
from youfeed.errors import UsageError
from youfeed.feeds import listing, records, types
from youfeed.reading import subscriptions
from youfeed.settings import Settings
from youfeed.urls import shown, without_tokens

if TYPE_CHECKING:
    from youfeed.app import App
    from youfeed.feeds.outcomes import Result


commands = typer.Typer()

_POLLS_LISTED = 100


@commands.command()
def poll(
    names: FeedNames = None,
    everything: Annotated[bool, typer.Option("--all", help="Every followed feed.")] = False,
    as_json: Json = False,
) -> None:
    """Poll what is due, once, and wait for it.

    Named feeds and --all skip the schedule and the back-off after failures, but never a refusal,
    a pause or robots.txt.
    """
    outcomes: Counter[str] = Counter()
    listed: list[dict[str, Any]] = []
    totals = {"new_entries": 0, "edited_entries": 0}

    def note(result: "Result") -> None:
        outcomes[result.outcome] += 1
        totals["new_entries"] += result.new
        totals["edited_entries"] += result.edited
        if len(listed) < _POLLS_LISTED or names:
            feed = {"id": result.feed_id, "url": shown(result.url), "outcome": result.outcome}
            listed.append(feed | {"new_entries": result.new, "reason": result.reason})
        progress.advance()

    async def work(app: "App") -> None:
        ids = [(await records.resolve(app.db, name)).id for name in names] if names else None
        early = everything or bool(names)
        await app.poll_once(ids, early=early, report=note, announce=progress.expect)
        for feed_id in set(ids or ()) - {feed["id"] for feed in listed}:
            why = await reports.show(app.db, str(feed_id))
            feed = {"id": feed_id, "url": why["url"], "outcome": "not_polled", "new_entries": 0}
            listed.append(feed | {"reason": why["explanation"]})

    with output.progress("Polling") as progress:
        with_app(work)
    polled = outcomes.total()
    if as_json:
        output.print_json({"polled": polled, **totals, "outcomes": outcomes, "feeds": listed})
        return
    if listed and polled <= _POLLS_LISTED:
        columns = {"ID": "id", "OUTCOME": "outcome", "NEW": "new_entries", "URL": "url"}
        rows = [feed | {"url": without_tokens(feed["url"])} for feed in listed]
        output.table(rows, columns | {"REASON": "reason"}, "")
    by_outcome = "".join(f", {number:,} {name}" for name, number in outcomes.most_common())
    entries = count(totals["new_entries"], "new entry", "new entries")
    output.say(f"Polled {count(polled, 'feed')}{by_outcome}: {entries}.")


@commands.command()
def resume(
    names: FeedNames = None,
    state: ByState = None,
    reason: ByReason = None,
    host: ByHost = None,
    stale: ByStaleness = None,
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Restart stopped or resting feeds, named or chosen by filters.

    A disallowed feed's robots.txt is read again with its next poll. A stop of the whole host is
    lifted by `youfeed unblock`.
    """
    which = feed_filter(state, reason, host, stale)
    if not names and which == listing.Filter():
        raise UsageError("Name the feeds to resume, or choose them with a filter such as --state.")

    async def work(db: Database, _: Settings) -> list[types.Summary]:
        ids = [(await records.resolve(db, name)).id for name in names] if names else None
        resumed = await actions.resume(
            db, replace(which, ids=ids, troubled=not names), Operator(note=note)
        )
        return await subscriptions.named(db, None, resumed)

    resumed = with_database(work)
    if resumed or as_json:
        print_feeds(resumed, as_json)
    else:
        output.say("No stopped or resting feed matches.")
    for still_held in dict.fromkeys(feed.reason for feed in resumed if feed.cause):
        output.complain(f"Still held: {still_held}")


@commands.command()
def move(
    feed: FeedName,
    url: Annotated[str, typer.Argument(metavar="URL", help="The feed's new address.")],
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Point a feed at a new URL, keeping its followers and entries.

    If another feed has that URL, the two are merged.
    """
    from youfeed.admin import actions

    moved = with_app(lambda app: actions.move(app.db, app.mover, feed, url, Operator(note=note)))
    sentence = f"Feed {moved.feed.id} is now at {without_tokens(moved.feed.url)}."
    output.report(as_dict(moved.feed) | {"warning": moved.warning}, as_json, sentence)
    if moved.warning:
        output.complain(f"Warning: {moved.warning}")


@commands.command("set")
def set_options(
    names: Annotated[list[str], typer.Argument(metavar="FEED...", help="Ids or URLs.")],
    interval: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="A fixed interval such as 6h, or 'auto'."),
    ] = None,
    user_agent: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="One that contains the robots token, or 'default'."),
    ] = None,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For all users; '' for the feed's own.")
    ] = None,
    listed: Annotated[
        bool | None,
        typer.Option("--listed/--unlisted", help="Whether the catalogue shows it to all users."),
    ] = None,
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Give feeds their own interval, User-Agent or title, or list or unlist them.

    All other limits still apply.
    """
    wanted = actions.Options(interval, user_agent, title, listed)
    if wanted == actions.Options():
        raise UsageError("Give --interval, --user-agent, --title, --listed or --unlisted.")

    async def work(db: Database, settings: Settings) -> list[dict[str, Any]]:
        found = [await records.resolve(db, name) for name in names]
        await actions.apply(db, settings, found, wanted, Operator(note=note))
        return [await reports.show(db, str(feed.id)) for feed in found]

    changed = with_database(work)
    if as_json:
        output.print_json(changed if len(names) > 1 else changed[0])
        return
    for feed in changed:
        state = "listed" if feed["listed"] else "unlisted"
        output.say(f"Feed {feed['id']} is set, and {state}. {feed['explanation']}")
