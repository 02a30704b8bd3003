"""Answering a webmaster: block, unblock, hosts, log."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from youfeed import feeds, fetch
from youfeed.admin import actions, reports
from youfeed.admin.types import Operator
from youfeed.cli import output
from youfeed.cli.common import Host, Json, Note, with_database
from youfeed.db.database import Database
from youfeed.display import count, printable
from youfeed.errors import UsageError
from youfeed.fetch.types import LoggedRequest, Traffic
from youfeed.settings import Settings
from youfeed.units import parse_duration
from youfeed.urls import parse_host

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
    held = with_database(lambda db, _: feeds.held_hosts(db))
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
        requests = await fetch.logged_requests(db, name, start, last)
        return requests, await fetch.traffic(db, name, start, last)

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
