"""Answering a webmaster: block, unblock, hosts, log."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from youfeed import feeds, fetch
from youfeed.admin import actions, reports
from youfeed.cli import output
from youfeed.cli.common import Host, Json, with_database
from youfeed.display import count, printable, size
from youfeed.errors import UsageError
from youfeed.units import parse_duration
from youfeed.urls import parse_host

commands = typer.Typer()

_TIME_HELP = "An ISO 8601 time (UTC unless it says otherwise), or how long ago, as 2h."


@commands.command()
def block(
    host: Host,
    purge: Annotated[bool, typer.Option("--purge", help="Also delete its entries.")] = False,
    as_json: Json = False,
) -> None:
    """Opt a host out: from now on it gets no request of any kind."""
    result = with_database(lambda db, _: actions.block(db, host, purge=purge))
    purged = f", {count(result.purged_entries, 'entry', 'entries')} deleted" if purge else ""
    stopped = count(result.feeds, "feed")
    output.report(
        result, as_json, f"Blocked {result.host} and its subdomains: {stopped} stopped{purged}."
    )


@commands.command()
def unblock(host: Host, as_json: Json = False) -> None:
    """Lift a host's opt-out, stops and pauses. A subdomain's own opt-out stays."""
    result = with_database(lambda db, _: actions.unblock(db, host))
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
    requests = with_database(lambda db, _: fetch.logged_requests(db, name, start, end))
    if as_json:
        output.print_json(requests)
        return
    columns = {"TIME": "time", "ADDRESS": "address", "PURPOSE": "purpose", "STATUS": "status"}
    columns |= {"ERROR": "error", "BYTES": "bytes", "SECONDS": "duration", "URL": "url"}
    output.table(requests, columns, f"No request was sent to {name} in that time.")
    if requests:
        summary = reports.summarise_requests(requests)
        output.say()
        output.say(
            f"{count(summary['requests'], 'request')}, peak {summary['peak_per_second']} a second, "
            f"{summary['share_of_304s']:.0%} answered 304, {size(summary['bytes'])} downloaded."
        )


def _moment(option: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise UsageError(f"{option} {printable(text)} is not a time: write 2026-03-04T10:30Z or 2h.")
