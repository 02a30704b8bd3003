"""Answering a publisher: block, unblock, hosts, log, takedown, and the record of all that."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from youfeed.admin import actions, reports
from youfeed.admin.record import Operator, RecordedAction, browse_record
from youfeed.cli import output
from youfeed.cli.common import ByHost, Host, Json, Note, with_database
from youfeed.db.database import Database
from youfeed.db.paging import Window
from youfeed.display import count, parse_duration, printable
from youfeed.entries import takedowns
from youfeed.errors import UsageError
from youfeed.feeds import holds, records
from youfeed.fetch import request_log
from youfeed.fetch.types import LoggedRequest, Traffic
from youfeed.settings import Settings
from youfeed.urls import Url, parse_host

commands = typer.Typer()

_TIME_HELP = "An ISO 8601 time (UTC unless it says otherwise), or how long ago, as 2h."


@commands.command()
def block(
    host: Host,
    purge: Annotated[bool, typer.Option("--purge", help="Also delete its entries.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what it would cover.")
    ] = False,
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Opt a host out: from now on it gets no request of any kind."""
    if dry_run:
        _preview(host, purge, as_json)
        return
    by = Operator(note=note)
    result = with_database(lambda db, _: actions.block(db, host, purge=purge, by=by))
    purged = f", {count(result.purged_entries, 'entry', 'entries')} deleted" if purge else ""
    stopped = count(result.feeds, "feed")
    sentence = f"Blocked {result.host} and its subdomains: {stopped} stopped{purged}."
    if result.feeds or as_json:
        output.report(result, as_json, sentence)
    else:
        output.complain(f"Warning: the block of {result.host} holds, but it has stopped nothing.")
    if result.hint:
        output.complain(result.hint)


def _preview(host: str, purge: bool, as_json: bool) -> None:
    preview = with_database(lambda db, _: actions.preview_block(db, host, purge=purge))
    covers = preview.covers
    output.report(
        preview,
        as_json,
        f"Blocking {preview.host} would stop {count(covers.feeds, 'feed')} on "
        f"{count(covers.hosts, 'host')}, with {count(covers.followers, 'follower')} and "
        f"{count(covers.entries, 'entry', 'entries')}.",
    )
    if preview.hint:
        output.complain(preview.hint)


@commands.command()
def unblock(host: Host, note: Note = None, as_json: Json = False) -> None:
    """Lift a host's opt-out, stops and pauses. A subdomain's own opt-out stays."""
    result = with_database(lambda db, _: actions.unblock(db, host, Operator(note=note)))
    restarted = count(result.feeds, "feed")
    kept = ", ".join(result.still_opted_out)
    kept = kept and f" Still opted out, until unblocked by name: {kept}."
    output.report(result, as_json, f"Unblocked {result.host}: {restarted} restarted.{kept}")


@commands.command("hosts")
def list_hosts(as_json: Json = False) -> None:
    """List the hosts that are paused or blocked."""
    held = with_database(lambda db, _: holds.held_hosts(db))
    if as_json:
        output.print_json(held)
    else:
        columns = {"HOST": "host", "STATE": "state", "UNTIL": "until", "FEEDS": "feeds"}
        output.table(held, columns | {"REASON": "reason"}, "No host is paused or blocked.")


@commands.command()
def log(
    host: Host,
    since: Annotated[str | None, typer.Option(metavar="T", help=_TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help=_TIME_HELP)] = None,
    as_json: Json = False,
) -> None:
    """List the requests sent to a host in the last 14 days, with a summary."""
    name, start, end = parse_host(host), _moment("--since", since), _moment("--until", until)

    async def work(db: Database, _: Settings) -> tuple[list[LoggedRequest], Traffic]:
        last = end or db.now()  # So that both tell of the same requests.
        requests = await request_log.logged_requests(db, name, start, last)
        return requests, await request_log.traffic(db, name, start, last)

    requests, traffic = with_database(work)
    if as_json:
        output.print_json(requests)
        return
    columns = {"TIME": "time", "ADDRESS": "address", "PURPOSE": "purpose", "STATUS": "status"}
    columns |= {"ERROR": "error", "BYTES": "bytes", "SECONDS": "duration", "URL": "url"}
    output.table(requests, columns, f"No request was sent to {name} in that time.")
    if requests:
        output.say()
        output.say(reports.in_words(traffic))


def _moment(option: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise UsageError(f"{option} {printable(text)} is not a time: write 2026-03-04T10:30Z or 2h.")


@commands.command()
def takedown(
    url: Annotated[
        str | None, typer.Argument(metavar="[URL]", help="The article's, in any spelling.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let the article back.")] = False,
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Delete an article from every feed and every saved list, and keep it out.

    Without a URL, list the articles that are kept out.
    """
    if url is None and undo:
        raise UsageError("Give the URL of the article to let back.")
    if url is None:
        _list(as_json)
    elif undo:
        undone = with_database(lambda db, _: actions.undo(db, url, Operator(note=note)))
        sentence = f"{undone.url} comes back with the next poll of any feed that lists it."
        output.report(undone, as_json, sentence)
    else:
        done = with_database(lambda db, _: actions.take_down(db, url, Operator(note=note)))
        if done.deleted_entries or as_json:
            output.report(done, as_json, done.sentence)
        if not done.deleted_entries:
            output.complain(f"Warning: {done.sentence}")
            for _, link, title in with_database(lambda db, _: actions.preview(db, url)).near:
                output.complain(f"Did you mean {link} ({title or 'untitled'})?")


def _list(as_json: bool) -> None:
    listed = with_database(lambda db, _: takedowns.takedowns(db))
    if as_json:
        output.print_json(listed)
    else:
        output.table(listed, {"SINCE": "created_at", "URL": "url"}, "No article is taken down.")


@commands.command()
def record(
    host: ByHost = None,
    feed: Annotated[
        str | None, typer.Option("--feed", metavar="FEED", help="Only this id or URL.")
    ] = None,
    search: Annotated[str, typer.Option(metavar="TEXT", help="Only those with these words.")] = "",
    limit: Annotated[
        int, typer.Option(min=0, max=2**31, metavar="N", help="At most N; 0 is all.")
    ] = 50,
    as_json: Json = False,
) -> None:
    """List what operators have done, newest first, with their notes."""

    async def work(db: Database, _: Settings) -> list[RecordedAction]:
        name, feed_id = host and parse_host(host), None
        if feed:
            found = await records.resolve(db, feed)
            name, feed_id = Url.parse(found.url).host, found.id
        return list((await browse_record(db, Window(search, limit or None), name, feed_id)).rows)

    listed = with_database(work)
    if as_json:
        output.print_json(listed)
    else:
        columns = {"TIME": "time", "ACTION": "action", "VIA": "via", "FEED": "feed_id"}
        output.table(listed, columns | {"WHAT": "detail", "NOTE": "note"}, "Nothing is recorded.")
