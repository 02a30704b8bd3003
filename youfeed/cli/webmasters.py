"""The webmaster's side: robots, check, bot-page, keygen."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from youfeed.cli import output
from youfeed.cli.common import Json, read_file, with_app, with_database
from youfeed.display import count
from youfeed.errors import UsageError
from youfeed.settings import Settings
from youfeed.urls import readings

if TYPE_CHECKING:
    from youfeed.app import App


commands = typer.Typer()

_CHECKS_AT_ONCE = 4


@commands.command()
def robots(
    urls: Annotated[list[str], typer.Argument(metavar="URL...")],
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Read the file again now, for all workers.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say whether robots.txt lets us fetch each URL, and by which rule."""

    verdicts = with_app(lambda app: app.auditor.robots(urls, refresh=refresh))
    if as_json:
        output.print_json(verdicts)
        return
    for verdict in verdicts:
        rate = verdict.request_rate
        output.facts(
            [
                ("Allowed" if verdict.allowed else "Not allowed", verdict.url),
                ("  Rule", verdict.rule or "none applies"),
                ("  Crawl-delay", verdict.crawl_delay),
                ("  Request-rate", rate and f"{rate['requests']}/{rate['seconds']}s"),
                *(("  Sitemap", sitemap) for sitemap in verdict.sitemaps),
                ("  Read at", verdict.fetched_at),
                ("  Last attempt", verdict.problem),
            ]
        )


@commands.command()
def check(
    urls: Annotated[list[str] | None, typer.Argument(metavar="[URL]...")] = None,
    file: Annotated[
        Path | None, typer.Option(help="Also check the URLs of this list, CSV or OPML file.")
    ] = None,
    sitemap: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Also check the pages of this sitemap or site."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most pages to take from it.")] = 50,
    ignore_robots: Annotated[
        bool,
        typer.Option("--ignore-robots", help="Fetch one URL alone, even if robots.txt forbids it."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Audit feeds or pages once, and say how to mend what is wrong. No content is stored."""
    from youfeed.reading import following

    sources = list(urls or ())
    if ignore_robots and (len(sources) != 1 or file or sitemap):
        raise UsageError("--ignore-robots is for a person checking one URL: give exactly one.")
    if file:
        listed = following.read_import(read_file(file), str(file))
        sources += [feed.source for feed in listed.found.values()]
        for skipped in listed.skipped:
            output.complain(str(skipped))
    if not sources and not sitemap:
        raise UsageError("Give a URL to check, or --file or --sitemap.")
    for source in sources:
        readings(source)  # A mistyped address is refused before any request is sent.

    async def work(app: "App") -> list[dict[str, Any]]:
        pages = await app.auditor.pages_of_sitemap(sitemap, limit) if sitemap else []
        progress.expect(len(sources) + len(pages))
        slots = asyncio.Semaphore(_CHECKS_AT_ONCE)

        async def check_one(source: str) -> dict[str, Any]:
            async with slots:
                result = await app.auditor.check(source, ignore_robots=ignore_robots, fresh=True)
            progress.advance()
            return result

        return await asyncio.gather(*map(check_one, [*sources, *pages]))

    with output.progress("Checking") as progress:
        results = with_app(work)
    if as_json:
        output.print_json(results)
        return
    for result in results:
        output.say(f"{result['url']} ({count(result['requests'], 'request')})")
        columns = {"SEVERITY": "severity", "CODE": "code", "FINDING": "message"}
        output.table(result["findings"], columns, "")
        output.say()


@commands.command("bot-page")
def bot_page(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Standard output if left out.")
    ] = None,
    lang: Annotated[Literal["it", "en"], typer.Option(help="Italian or English.")] = "it",
) -> None:
    """Write the page for webmasters as one static HTML file, from the current settings."""
    from youfeed.web.bot.page import render

    page = with_database(lambda db, settings: render(db, settings, lang, is_served=False))
    if file:
        file.write_text(page, encoding="utf-8")
        output.say(f"Wrote {file}.")
    else:
        print(page)


@commands.command()
def keygen(as_json: Json = False) -> None:
    """Make the Ed25519 key that signs every request from then on (Web Bot Auth).

    It is written to YOUFEED_SIGNING_KEY, or else to the data folder.
    """
    from youfeed.fetch.signer import DIRECTORY_PATH, key_path
    from youfeed.fetch.signing import KeySigner, generate_key

    settings = Settings.from_environment()
    path = key_path(settings)
    generate_key(path, settings)
    signer = KeySigner(path, settings)
    directory = signer.agent + DIRECTORY_PATH
    output.report(
        {"path": str(path), "key_id": signer.key_id, "directory": directory},
        as_json,
        f"Wrote the key {signer.key_id} to {path}. Restart the service, and have {directory} "
        "reach it; on other machines, name a copy in YOUFEED_SIGNING_KEY.",
    )
