"""The life of a `youfeed run` process, and of the worker processes that it starts."""

import asyncio
import signal
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

from youfeed import log
from youfeed.app import Service, open_app
from youfeed.errors import BadUrl, FetchError
from youfeed.settings import Settings
from youfeed.urls import readings
from youfeed.users import ADMIN
from youfeed.users.following import Following


class Roles(NamedTuple):
    api: bool
    workers: int
    is_child: bool = False


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def serve(settings: Settings, roles: Roles, sources: Sequence[str]) -> None:
    stop = stop_on_signals()
    for source in sources:
        readings(source)  # A mistyped address is refused before anything starts.
    if roles.is_child:
        _stop_with_parent(stop)
    async with AsyncExitStack() as stack:
        app = await stack.enter_async_context(open_app(settings))
        service = Service(app, polls=roles.workers > 0)
        address = None
        if roles.api:
            from youfeed.server.application import listening  # A worker does without its imports.

            address = await stack.enter_async_context(listening(app, service.scheduler))
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(lambda _: app.gate.stop_sending())
        await _add(app.following, sources, stop)
        service.start()
        children = [_keep_child(settings, stopping) for _ in range(roles.workers - 1)]
        if address:
            log.info(
                "read_the_news", page=f"{address}me", password=f"run: youfeed password {ADMIN}"
            )
        log.info("started", dashboard=address, workers=roles.workers)
        await asyncio.gather(_drain(service, stopping), *children)
    log.info("stopped")


async def _drain(service: Service, stopping: "asyncio.Task[bool]") -> None:
    await stopping
    log.info("draining")
    await service.stop()


async def _add(following: Following, sources: Sequence[str], stop: asyncio.Event) -> None:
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
