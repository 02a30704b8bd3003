"""What operators have done: record."""

from typing import Annotated

import typer

from youfeed import admin, feeds
from youfeed.admin.types import RecordedAction
from youfeed.cli import output
from youfeed.cli.common import ByHost, Json, with_database
from youfeed.db.database import Database
from youfeed.db.paging import Window
from youfeed.settings import Settings
from youfeed.urls import Url, parse_host

commands = typer.Typer()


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
            found = await feeds.resolve(db, feed)
            name, feed_id = Url.parse(found.url).host, found.id
        return list(
            (await admin.browse_record(db, Window(search, limit or None), name, feed_id)).rows
        )

    listed = with_database(work)
    if as_json:
        output.print_json(listed)
    else:
        columns = {"TIME": "time", "ACTION": "action", "VIA": "via", "FEED": "feed_id"}
        output.table(listed, columns | {"WHAT": "detail", "NOTE": "note"}, "Nothing is recorded.")
