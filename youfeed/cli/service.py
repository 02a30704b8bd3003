"""Running the service: run, demo, ready, backup, restore."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from youfeed import log
from youfeed.admin import actions
from youfeed.cli import output
from youfeed.cli.common import command
from youfeed.db import counters
from youfeed.db.database import Database, open_database
from youfeed.db.trouble import DatabaseTrouble
from youfeed.display import iso, size
from youfeed.errors import BadUrl, FetchError, UsageError, YoufeedError
from youfeed.reading.types import ADMIN
from youfeed.settings import Settings
from youfeed.urls import readings

if TYPE_CHECKING:
    from youfeed.app import Service
    from youfeed.reading.following import Following

commands = typer.Typer()

File = Annotated[Path, typer.Argument(metavar="FILE")]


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
    log.start_logging(settings.log_format, settings.log_level)
    asyncio.run(_serve(settings, sources or [], 0 if api_only else workers, workers_only, is_child))


@commands.command()
def demo(
    seconds: Annotated[
        float | None, typer.Option(min=0, help="Stop after so long, and not at Ctrl-C.")
    ] = None,
) -> None:
    """Watch the real service poll seven sample sites on this machine. It needs no network."""
    from youfeed.cli.demo import run_demo

    asyncio.run(run_demo(Settings.from_environment(), seconds))


@command(commands)
async def ready(db: Database) -> None:
    """Exit 0 if a service on this machine is alive and the database can store."""
    if trouble := await db.trouble():
        raise DatabaseTrouble(trouble)
    if not (alive := await counters.alive_here(db)):
        raise YoufeedError("No service is running on this machine: start `youfeed run`.")
    output.report({"processes": alive}, "Ready.")


@command(commands)
async def backup(file: File) -> None:
    """Write a snapshot of the whole database to FILE. The service may keep running."""
    from youfeed.ops.backup import back_up

    with output.progress("Backing up"):
        await back_up(Settings.from_environment(), file)
    length = file.stat().st_size
    output.report({"file": str(file), "bytes": length}, f"Wrote {file} ({size(length)}).")


@command(commands)
async def restore(file: File) -> None:
    """Load a backup into a database that has no feeds, and keep all that is there."""
    with output.progress("Restoring"):
        async with open_database(Settings.from_environment(), migrate=False) as db:
            made_at, had_own = await actions.restore(db, file)
    sentence = f"Restored {file}, which was made at {iso(made_at)}."
    if had_own:
        sentence += (
            " What this database held is kept: its own token, or a key or password under the same"
            " name, goes before the backup's."
        )
    output.report({"file": str(file), "made_at": made_at}, sentence)


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def _serve(
    settings: Settings, sources: Sequence[str], workers: int, workers_only: bool, is_child: bool
) -> None:
    stop = stop_on_signals()
    from youfeed.app import Service, open_app

    for source in sources:
        readings(source)  # A mistyped address is refused before anything starts.
    if is_child:
        _stop_with_parent(stop)
    async with AsyncExitStack() as stack:
        app = await stack.enter_async_context(open_app(settings))
        service = Service(app, polls=workers > 0)
        address = None
        if not workers_only:
            from youfeed.web.application import listening  # A worker does without its imports.

            address = await stack.enter_async_context(listening(app, service.scheduler))
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(lambda _: app.gate.stop_sending())
        await _add(app.following, sources, stop)
        service.start()
        children = [_keep_child(settings, stopping) for _ in range(workers - 1)]
        if address:
            log.info(
                "read_the_news", page=f"{address}me", password=f"run: youfeed password {ADMIN}"
            )
        log.info("started", dashboard=address, workers=workers)
        await asyncio.gather(_drain(service, stopping), *children)
    log.info("stopped")


async def _drain(service: "Service", stopping: "asyncio.Task[bool]") -> None:
    await stopping
    log.info("draining")
    await service.stop()


async def _add(following: "Following", sources: Sequence[str], stop: asyncio.Event) -> None:
    """One site that is down does not keep the others from being polled."""
    failures: list[Exception] = []
    for source in sources:
        try:
            followed = await following.add(ADMIN, source)
        except (BadUrl, FetchError) as error:
            failures.append(error)
        else:
            feed = followed.feed
            log.info("following", feed=feed.id, url=feed.url, new=followed.new_entries)
    fatal = failures.pop() if sources and len(failures) == len(sources) else None
    for failure in failures:
        log.warning("not_added", reason=str(failure))
    if fatal and not stop.is_set():
        raise fatal


async def _keep_child(settings: Settings, stopping: "asyncio.Task[bool]") -> None:
    options = ["--workers-only", "--child", *(["--json"] if settings.log_format == "json" else [])]
    while not stopping.done():
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "youfeed", "run", *options), stdin=asyncio.subprocess.PIPE
        )
        exited = asyncio.create_task(child.wait())
        await asyncio.wait([exited, stopping], return_when=asyncio.FIRST_COMPLETED)
        if stopping.done():
            with suppress(ProcessLookupError):
                child.terminate()
            await exited
        else:
            log.warning("worker_restarting", pid=child.pid, status=child.returncode)
            await asyncio.wait([stopping], timeout=1)


def _stop_with_parent(stop: asyncio.Event) -> None:
    """The parent's end of our standard input closes however it dies."""
    loop = asyncio.get_running_loop()

    def orphaned() -> None:
        loop.remove_reader(sys.stdin)
        stop.set()

    loop.add_reader(sys.stdin, orphaned)
