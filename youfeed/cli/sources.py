"""Following and unfollowing: add, discover, remove, import, export."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from youfeed.cli import output
from youfeed.cli.common import AnyUser, FeedName, Json, User, read_file, with_database, with_gate
from youfeed.db.database import Database
from youfeed.display import count
from youfeed.errors import BadUrl, FetchError, FormatError, NotFound
from youfeed.feeds.store import records as feeds
from youfeed.model import ADMIN
from youfeed.settings import Settings
from youfeed.urls import shown
from youfeed.users.store import subscriptions

if TYPE_CHECKING:
    from youfeed.context import Context

commands = typer.Typer()

Fresh = Annotated[bool, typer.Option("--fresh", help="Ignore the answer of a recent discovery.")]
_SOURCE_HELP = "A domain, a page or a feed."


@commands.command()
def add(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help=_SOURCE_HELP)],
    user: User = ADMIN,
    sitemap: Annotated[
        bool, typer.Option("--sitemap", help="Follow the sitemap of a site that has no feed.")
    ] = False,
    fresh: Fresh = False,
    as_json: Json = False,
) -> None:
    """Find each source's best feed, follow it and store its entries."""

    async def work(context: "Context") -> list[dict[str, Any]]:
        from youfeed.users.following import follow

        added = []
        for source in sources:
            try:
                with output.progress("Looking for the feed"):
                    followed = await follow(context, user, source, sitemap=sitemap, fresh=fresh)
            except (BadUrl, FetchError) as error:
                output.complain(str(error))
                continue
            feed = await feeds.describe(context.db, followed.feed.id)
            added.append(feed | {"new_entries": followed.new_entries, "others": followed.others})
            if not as_json:
                _tell_of(added[-1], followed.is_new, followed.delay)
        return added

    added = with_gate(work)
    if as_json:
        output.print_json(added)
    raise typer.Exit(int(len(added) < len(sources)))


def _tell_of(feed: dict[str, Any], is_new: bool, delay: str | None) -> None:
    name = f"{feed['title']} ({feed['url']})" if feed["title"] else feed["url"]
    entries = count(feed["new_entries"], "new entry", "new entries")
    output.say(
        f"{'Following' if is_new else 'Already following'} feed {feed['id']}, {name}: {entries}."
    )
    if feed["reason"]:
        output.say(f"  It is {feed['state']}: {feed['reason']}")
    if delay:
        output.say(f"  It is unchecked until its first poll. {delay.partition(': try')[0]}.")
    for other in feed["others"]:
        output.say(f"  Also found: {other['url']} ({other['title'] or 'no title'})")


@commands.command()
def discover(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP)],
    fresh: Fresh = False,
    as_json: Json = False,
) -> None:
    """List a site's feeds, best first, and follow nothing."""
    from youfeed.users import following as follow

    with output.progress("Looking for feeds"):
        found = with_gate(lambda context: follow.discover(context, source, fresh=fresh))
    if as_json:
        output.print_json(found)
    else:
        output.table(found, {"URL": "url", "TITLE": "title"}, "")


@commands.command()
def remove(feed: FeedName, user: User = ADMIN, as_json: Json = False) -> None:
    """Unfollow a feed. Without followers it is no longer polled; its entries stay."""

    async def work(db: Database, _: Settings) -> dict[str, Any]:
        found = await feeds.resolve(db, feed)
        if not await subscriptions.unfollow(db, user, found.id):
            raise NotFound(
                f"{user} does not follow {shown(found.url)}: name its follower with --user."
            )
        return await feeds.describe(db, found.id)

    after = with_database(work)
    left = count(after["followers"], "follower")
    output.report(after, as_json, f"Unfollowed feed {after['id']}, {after['url']}: {left} left.")


@commands.command("import")
def import_list(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The list, or - for standard input.")
    ],
    user: User = ADMIN,
    follow: Annotated[
        bool, typer.Option(help="With --no-follow the feeds are only listed, and not polled.")
    ] = True,
    as_json: Json = False,
) -> None:
    """Follow the feeds and sites of an OPML file, a CSV file or a list of URLs.

    No request is made: `youfeed poll` takes them at once, and the service over the next interval.
    """
    from youfeed.users import lists

    with output.progress("Importing") as progress:
        listed = lists.read(read_file(file), str(file))
        progress.expect(len(listed.found))
        result = with_database(
            lambda db, settings: lists.store(
                db, settings, user if follow else None, listed, progress.advance
            )
        )
    for skipped in () if as_json else listed.skipped:
        output.say(str(skipped))
    output.report(
        result,
        as_json,
        f"Read {count(result['read'], 'feed')}: {result['new_feeds']:,} new, "
        f"{result['followed']:,} newly followed, {count(len(listed.skipped), 'line')} skipped.",
    )
    if not listed.found and listed.skipped:
        raise FormatError(f"{file} holds no web address: give OPML, CSV or one URL a line.")


@commands.command()
def export(user: AnyUser = None, as_json: Json = False) -> None:
    """Write the followed feeds as OPML, with titles and folders, to standard output."""
    from dataclasses import asdict

    from youfeed.formats.lists import opml

    followed = with_database(lambda db, _: subscriptions.export(db, user))
    if as_json:
        output.print_json([asdict(feed) for feed in followed])
    else:
        sys.stdout.buffer.write(opml.write(followed))
