"""`youfeed demo`: the real service, on a throw-away database, with a band of seconds."""

import asyncio
import logging
import secrets
import socket
import tempfile
import time
from contextlib import suppress
from functools import partial
from ipaddress import ip_network
from pathlib import Path

from youfeed import changes, feeds, log, users
from youfeed.app import App, Service, open_app
from youfeed.cli import demo_sites
from youfeed.cli.output import say
from youfeed.cli.serving import stop_on_signals
from youfeed.db.database import Database
from youfeed.db.embedded import wait_until_stopped
from youfeed.errors import Cause
from youfeed.feeds import stream
from youfeed.polling.types import Result
from youfeed.server.application import listening
from youfeed.settings import Settings
from youfeed.urls import Url
from youfeed.users import ADMIN, accounts, lists


async def run_demo(own: Settings, seconds: float | None) -> None:
    stop = stop_on_signals()
    log.start_logging("text", logging.ERROR)
    say("Starting seven sample sites and a throw-away database…")
    with tempfile.TemporaryDirectory(prefix="youfeed-demo-") as folder:
        settings = Settings(
            data_dir=Path(folder),
            min_interval=3,
            max_interval=12,
            allow_networks=(ip_network("127.0.0.1/32"),),
            resolve={"*": "127.0.0.1"},
            image_lookups=0,
            listen=_free(own.listen),
            api_token=own.api_token or secrets.token_hex(8),
            contact="demo@example.org",
        )
        try:
            async with demo_sites.running() as port, open_app(settings) as app:
                await _show(app, port, stop, seconds)
        finally:
            await wait_until_stopped(Path(folder))
    say("Stopped, and the database is deleted. `youfeed run SOURCE` follows a real site.")


async def _show(app: App, port: int, stop: asyncio.Event, seconds: float | None) -> None:
    await _follow_sites(app, port)
    password = await accounts.new_password(app.db, ADMIN)
    service = Service(app, report=partial(_narrate, set()))
    async with listening(app, service.scheduler) as address:
        for host, site in demo_sites.SITES.items():
            say(f"  {host:16}{site.habit}")
        say("Feeds are polled every 3 to 12 seconds here, and every 15 to 60 minutes for real.")
        say(f"Your front page: {address}me#user={ADMIN}&password={password}")
        say(f"Dashboard: {address}  Token: {app.settings.api_token}  Ctrl-C stops.")
        say()
        service.start()
        headlines = asyncio.create_task(_print_headlines(app.db))
        stories = asyncio.create_task(_print_stories(app.db))
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), seconds)
        headlines.cancel()
        stories.cancel()
        await service.stop()


async def _follow_sites(app: App, port: int) -> None:
    rows = [
        f"http://{host}:{port}/feed.xml,{folder}"
        for folder, hosts in demo_sites.FOLDERS.items()
        for host in hosts
    ]
    table = "\n".join(["url,folder", *rows])
    await lists.store(app.db, app.settings, ADMIN, lists.read(table.encode(), "demo"), publish=True)


async def _print_headlines(db: Database) -> None:
    cursor = changes.Cursor()
    while True:
        page = await stream.read(db, cursor, 100, grouping=False)
        cursor = page.cursor
        for entry in page.entries:
            feed = await feeds.summary(db, entry.feed_id)
            _line(Url.parse(feed.url).host, f"» {entry.title}")
        await asyncio.sleep(0.2)


async def _print_stories(db: Database) -> None:
    """Each time that another site joins one."""
    sources: dict[int, int] = {}
    while True:
        await asyncio.sleep(2)
        for story in (await users.front_page(db, users.Query(ADMIN))).stories:
            if story.sources > sources.get(story.id, 1):
                sources[story.id] = story.sources
                _line("one story", f"≡ {story.sources} sources: {story.title}")


def _narrate(polled: set[int], result: Result) -> None:
    quiet = {"not_modified": "304 Not Modified", "unchanged": "nothing new"}
    is_old_news = result.outcome == Cause.DISALLOWED and result.feed_id in polled
    polled.add(result.feed_id)
    if not is_old_news and (text := result.reason or quiet.get(result.outcome)):
        _line(Url.parse(result.url).host, f"  ({text})")


def _line(about: str, text: str) -> None:
    say(f"{time.strftime('%H:%M:%S')}  {about:16}{text}")


def _free(listen: tuple[str, int]) -> tuple[str, int]:
    """The usual address, or any port if a real service has it."""
    try:
        socket.create_server(listen).close()
    except OSError:
        return "127.0.0.1", 0
    return listen
