"""Running it: run, demo, token, ready, backup, restore."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

import typer

from youfeed import log, metrics
from youfeed.admin import actions
from youfeed.cli import output
from youfeed.cli.common import Json, with_database
from youfeed.db import keyvalue
from youfeed.db.database import Database
from youfeed.db.trouble import DatabaseTrouble
from youfeed.display import iso, size
from youfeed.errors import UsageError, YoufeedError
from youfeed.settings import Settings

commands = typer.Typer()


@commands.command()
def run(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="[SOURCE]...", help="Sites or feeds to add first.")
    ] = None,
    workers: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Polling processes, one for each core.")
    ] = 1,
    api_only: Annotated[bool, typer.Option("--api-only", help="Serve HTTP, poll nothing.")] = False,
    workers_only: Annotated[
        bool, typer.Option("--workers-only", help="Poll, and serve no HTTP.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Log JSON lines.")] = False,
    is_child: Annotated[bool, typer.Option("--child", hidden=True)] = False,
) -> None:
    """Run the service: scheduler, workers and HTTP server. SIGTERM or Ctrl-C drains it."""
    if api_only and (workers_only or workers > 1):
        raise UsageError("--api-only goes with neither --workers-only nor --workers.")
    if as_json:  # Before the settings are read, which may have a warning to give.
        os.environ["YOUFEED_LOG_FORMAT"] = "json"
    settings = Settings.from_environment()
    from youfeed.cli.serving import Roles, serve

    log.start_logging(settings.log_format, settings.log_level)
    roles = Roles(api=not workers_only, workers=0 if api_only else workers, is_child=is_child)
    asyncio.run(serve(settings, roles, sources or []))


@commands.command()
def demo(
    seconds: Annotated[
        float | None, typer.Option(min=0, help="Stop after so long, and not at Ctrl-C.")
    ] = None,
) -> None:
    """Watch the real service poll seven sample sites on this machine. It needs no network."""
    from youfeed.cli.demo import run_demo

    asyncio.run(run_demo(Settings.from_environment(), seconds))


@commands.command()
def token(as_json: Json = False) -> None:
    """Print the token for the API and the dashboard."""
    value = Settings.from_environment().api_token
    value = value or with_database(lambda db, _: keyvalue.api_token(db))
    output.report({"token": value}, as_json, value)


@commands.command()
def ready(as_json: Json = False) -> None:
    """Exit 0 if a service on this machine is alive and the database can store."""

    async def count_alive(db: Database, _: Settings) -> int:
        if trouble := await db.trouble():
            raise DatabaseTrouble(trouble)
        return await metrics.alive_here(db)

    alive = with_database(count_alive)
    if not alive:
        raise YoufeedError("No service is running on this machine: start `youfeed run`.")
    output.report({"processes": alive}, as_json, "Ready.")


@commands.command()
def backup(file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: Json = False) -> None:
    """Write a snapshot of the whole database to FILE. The service may keep running."""
    from youfeed.db.backup import back_up

    with output.progress("Backing up"):
        asyncio.run(back_up(Settings.from_environment(), file))
    length = file.stat().st_size
    output.report({"file": str(file), "bytes": length}, as_json, f"Wrote {file} ({size(length)}).")


@commands.command()
def restore(file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: Json = False) -> None:
    """Load a backup into a database that has no feeds, and keep all that is there."""
    with output.progress("Restoring"):
        made_at, had_own = with_database(lambda db, _: actions.restore(db, file), migrate=False)
    sentence = f"Restored {file}, which was made at {iso(made_at)}."
    if had_own:
        sentence += (
            " What this database held is kept: its own token, or a key or password under the same"
            " name, goes before the backup's."
        )
    output.report({"file": str(file), "made_at": made_at}, as_json, sentence)
