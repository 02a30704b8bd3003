"""Options and scaffolding that the commands share."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from youfeed import log
from youfeed.accounts.credentials import MAX_USER_LENGTH
from youfeed.db.database import Database, open_database
from youfeed.display import parse_duration, printable
from youfeed.errors import UsageError
from youfeed.feeds.listing import Filter
from youfeed.feeds.types import State
from youfeed.settings import Settings
from youfeed.urls import parse_host

if TYPE_CHECKING:
    from youfeed.app import App


T = TypeVar("T")


def _checked_user(user: str | None) -> str | None:
    if user is not None and not (0 < len(user) <= MAX_USER_LENGTH and printable(user) == user):
        raise UsageError(f"--user takes 1 to {MAX_USER_LENGTH} printable characters.")
    return user


Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
User = Annotated[str, typer.Option(metavar="U", help="Whose feeds.", callback=_checked_user)]
AnyUser = Annotated[
    str | None, typer.Option(metavar="U", help="Only this user's.", callback=_checked_user)
]
FeedName = Annotated[str, typer.Argument(metavar="FEED", help="An id or a URL.")]
FeedNames = Annotated[list[str] | None, typer.Argument(metavar="[FEED]...", help="Ids or URLs.")]
Host = Annotated[str, typer.Argument(metavar="HOST", help="A host name, with its subdomains.")]
Note = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Why, for the record of operators' actions.")
]
ByState = Annotated[State | None, typer.Option("--state", help="Only feeds in this state.")]
ByReason = Annotated[
    str | None,
    typer.Option("--reason", help="Only this cause, as `status` names it, or words of the reason."),
]
ByHost = Annotated[str | None, typer.Option("--host", help="Only this host and its subdomains.")]
ByStaleness = Annotated[
    str | None,
    typer.Option("--stale", metavar="DURATION", help="Only feeds not read for so long, as 24h."),
]


def with_database(work: Callable[[Database, Settings], Awaitable[T]], *, migrate: bool = True) -> T:
    async def run(settings: Settings) -> T:
        async with open_database(settings, migrate=migrate) as db:
            return await work(db, settings)

    return asyncio.run(run(Settings.from_environment()))


def with_app(work: Callable[["App"], Awaitable[T]]) -> T:
    settings = Settings.from_environment()
    from youfeed.app import open_app

    async def run() -> T:
        async with open_app(settings) as app:
            return await work(app)

    # A command says what it does in its own output, so its log is for bugs and for debugging.
    is_debugging = settings.log_level == logging.DEBUG
    log.start_logging(settings.log_format, logging.DEBUG if is_debugging else logging.ERROR)
    return asyncio.run(run())


def feed_filter(
    state: State | None, reason: str | None, host: str | None, stale: str | None
) -> Filter:
    return Filter(
        state=state,
        reason=reason and printable(reason),
        host=host and parse_host(host),
        stale=duration_option("--stale", stale) if stale else None,
    )


def duration_option(name: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UsageError(f"{name} {printable(text)} is not valid: {error}.") from None


def read_file(path: Path) -> bytes:
    return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
