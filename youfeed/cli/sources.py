"""Following and unfollowing: add, discover, remove, import, catalogue, export."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from youfeed.cli import output
from youfeed.cli.common import AnyUser, FeedName, Json, User, read_file, with_app, with_database
from youfeed.db.database import Database
from youfeed.display import count
from youfeed.errors import BadUrl, FetchError, FormatError, NotFound
from youfeed.feeds import listing, records
from youfeed.feeds.types import Candidate, Summary
from youfeed.reading import subscriptions, types
from youfeed.reading.types import ADMIN, Followed
from youfeed.settings import Settings
from youfeed.urls import Url, looks_secret, shown, without_tokens

if TYPE_CHECKING:
    from youfeed.app import App


commands = typer.Typer()

Fresh = Annotated[bool, typer.Option("--fresh", help="Set aside what is remembered.")]
Title = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The user's own title; '' for the feed's.")
]
Folders = Annotated[
    list[str] | None,
    typer.Option(
        "--folder", metavar="NAME", help="As 'Italia / Nord'; repeat it for more, or '' for none."
    ),
]
Publish = Annotated[bool, typer.Option("--listed", help="Also show it to all, in the catalogue.")]
_SOURCE_HELP = "A domain, a page or a feed."


@commands.command()
def add(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help=_SOURCE_HELP)],
    user: User = ADMIN,
    sitemap: Annotated[
        bool, typer.Option("--sitemap", help="Follow the sitemap of a site that has no feed.")
    ] = False,
    fresh: Fresh = False,
    title: Title = None,
    folders: Folders = None,
    publish: Publish = False,
    as_json: Json = False,
) -> None:
    """Find each source's best feed, follow it and store its entries.

    A site that is added for admin by its own address, as ansa.it, is listed in the catalogue.
    """
    names = _names(title, folders)

    async def work(app: "App") -> list[dict[str, Any]]:
        await subscriptions.check_names(app.db, user, title, names.get("folders", []))
        added = []
        for source in sources:
            try:
                with output.progress("Looking for the feed"):
                    followed = await app.following.add(
                        user, source, sitemap=sitemap, fresh=fresh, publish=publish
                    )
            except (BadUrl, FetchError) as error:
                output.complain(str(error))
                continue
            feed = (await subscriptions.arrange(app.db, user, followed.feed.id, **names)).as_dict()
            added.append(feed | {"new_entries": followed.new_entries, "others": followed.others})
            if not as_json:
                _tell_of(followed)
        await app.group_new_entries()
        return added

    added = with_app(work)
    if as_json:
        output.print_json(added)
    raise typer.Exit(int(len(added) < len(sources)))


@commands.command()
def arrange(
    feed: FeedName,
    user: User = ADMIN,
    title: Title = None,
    folders: Folders = None,
    as_json: Json = False,
) -> None:
    """Give a followed feed the user's own title, or put it in other folders."""

    async def work(db: Database, _: Settings) -> types.Subscription:
        found = await records.resolve(db, feed)
        return await subscriptions.arrange(db, user, found.id, **_names(title, folders))

    own = with_database(work)
    name = own.custom_title or own.feed.title or own.feed.url
    place = ", ".join(own.folders) or "no folder"
    output.report(own.as_dict(), as_json, f"Feed {own.feed.id}, {name}, is in {place}.")


def _names(title: str | None, folders: list[str] | None) -> dict[str, Any]:
    """The options that were given, for `users.arrange`."""
    names = {"custom_title": title, "folders": list(filter(None, folders)) if folders else None}
    return {field: value for field, value in names.items() if value is not None}


def _tell_of(followed: Followed) -> None:
    feed, is_new, delay = followed.feed, followed.is_new, followed.delay
    url = without_tokens(feed.url)
    name = f"{feed.title} ({url})" if feed.title else url
    entries = count(followed.new_entries, "new entry", "new entries")
    output.say(
        f"{'Following' if is_new else 'Already following'} feed {feed.id}, {name}: {entries}."
    )
    output.say(f"  {_listing_of(feed)}")
    if feed.reason:
        output.say(f"  It is {feed.state}: {feed.reason}")
    if delay:
        output.say(f"  It is unchecked until its first poll. {delay}.")
    for other in followed.others:
        output.say(f"  Also found: {other.url} ({other.title or 'no title'})")


def _listing_of(feed: Summary) -> str:
    url, how = Url.parse(feed.url), f"`youfeed set {feed.id} --listed`"
    if feed.listed:
        return "It is listed, so any reader can find it."
    if url.userinfo:
        return "It is unlisted, and stays so while its URL has a password."
    if looks_secret(url):
        return f"It is unlisted, and its URL looks as if it held a secret. If not, {how} lists it."
    return f"It is unlisted: {how} shows it to all readers."


@commands.command()
def discover(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP)],
    fresh: Fresh = False,
    as_json: Json = False,
) -> None:
    """List a site's feeds, best first, and follow nothing."""

    async def work(app: "App") -> tuple[list[Candidate], str | None]:
        found, memory = await app.discovery.discover(source, fresh=fresh)
        return found, memory.in_words(app.db.now()) if memory else None

    with output.progress("Looking for feeds"):
        found, remark = with_app(work)
    if as_json:
        output.print_json(found)
    else:
        output.table(found, {"URL": "url", "TITLE": "title"}, "")
        if remark:
            output.say(f"{remark} --fresh asks now.")


@commands.command()
def remove(feed: FeedName, user: User = ADMIN, as_json: Json = False) -> None:
    """Unfollow a feed. Without followers it is no longer polled; its entries stay."""

    async def work(db: Database, _: Settings) -> Summary:
        found = await records.resolve(db, feed)
        if not await subscriptions.unfollow(db, user, found.id):
            raise NotFound(
                f"{user} does not follow {shown(found.url)}: name its follower with --user."
            )
        return await listing.summary(db, found.id)

    after = with_database(work)
    left = count(after.followers, "follower")
    url = without_tokens(after.url)
    output.report(after, as_json, f"Unfollowed feed {after.id}, {url}: {left} left.")


@commands.command("import")
def import_list(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The list, or - for standard input.")
    ],
    user: User = ADMIN,
    follow: Annotated[
        bool, typer.Option(help="With --no-follow the feeds are only listed, and not polled.")
    ] = True,
    publish: Publish = False,
    as_json: Json = False,
) -> None:
    """Follow the feeds and sites of an OPML file, a CSV file or a list of URLs.

    No request is made: `youfeed poll` takes them at once, and the service over the next interval.
    """
    from youfeed.reading import following

    with output.progress("Importing") as progress:
        listed = following.read_import(read_file(file), str(file))
        progress.expect(len(listed.found))
        result = with_database(
            lambda db, settings: following.store_import(
                db,
                settings,
                user if follow else None,
                listed,
                progress.advance,
                by_operator=True,
                publish=publish,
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
    if listed.found and not as_json:
        output.say(_listing_of_list(result))
    if not listed.found and listed.skipped:
        raise FormatError(f"{file} holds no web address: give OPML, CSV or one URL a line.")


def _listing_of_list(result: dict[str, Any]) -> str:
    if "listed" not in result:
        return "This listed none: `youfeed import --listed` or `set FEED... --listed` would."
    if not (left := result["read"] - result["listed"]):
        return f"Listed {count(result['listed'], 'feed')}."
    return (
        f"Listed {count(result['listed'], 'feed')}, but not {left:,} that you had unlisted or "
        "whose URL looks as if it held a secret: `youfeed set FEED... --listed` lists those."
    )


@commands.command()
def catalogue(
    suggestions: Annotated[
        bool, typer.Option("--suggestions", help="Those that readers found from a home page.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the feeds that any reader can find, most followed first."""
    which = listing.Filter(suggested=True) if suggestions else listing.Filter(listed=True)
    found = with_database(lambda db, _: listing.listing(db, which))
    found.sort(key=lambda feed: -feed.followers)
    if as_json:
        output.print_json(found)
        return
    output.table(
        [replace(feed, url=without_tokens(feed.url)) for feed in found],
        {"ID": "id", "FOLLOWERS": "followers", "STATE": "state", "TITLE": "title", "URL": "url"},
        "No suggestions." if suggestions else "No feed is listed: `youfeed add SITE` lists one.",
    )
    if found and suggestions:
        output.say()
        output.say("`youfeed set ID... --listed` accepts them, and --unlisted turns them down.")


@commands.command()
def export(user: AnyUser = None, as_json: Json = False) -> None:
    """Write the followed feeds as OPML, with titles and folders, to standard output."""
    from youfeed.parsing import opml

    followed = with_database(lambda db, _: subscriptions.export(db, user))
    if as_json:
        output.print_json([asdict(feed) for feed in followed])
    else:
        sys.stdout.buffer.write(opml.write(followed))
