"""Withdrawing an article: takedown."""

from typing import Annotated

import typer

from youfeed import entries
from youfeed.admin import takedowns
from youfeed.admin.types import Operator
from youfeed.cli import output
from youfeed.cli.common import Json, Note, with_database
from youfeed.errors import UsageError

commands = typer.Typer()


@commands.command()
def takedown(
    url: Annotated[
        str | None, typer.Argument(metavar="[URL]", help="The article's, in any spelling.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let the article back.")] = False,
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Delete an article from every feed and every saved list, and keep it out.

    Without a URL, list the articles that are kept out.
    """
    if url is None and undo:
        raise UsageError("Give the URL of the article to let back.")
    if url is None:
        _list(as_json)
    elif undo:
        undone = with_database(lambda db, _: takedowns.undo(db, url, Operator(note=note)))
        sentence = f"{undone.url} comes back with the next poll of any feed that lists it."
        output.report(undone, as_json, sentence)
    else:
        done = with_database(lambda db, _: takedowns.take_down(db, url, Operator(note=note)))
        if done.deleted_entries or as_json:
            output.report(done, as_json, done.sentence)
        if not done.deleted_entries:
            output.complain(f"Warning: {done.sentence}")
            for _, link, title in with_database(lambda db, _: takedowns.preview(db, url)).near:
                output.complain(f"Did you mean {link} ({title or 'untitled'})?")


def _list(as_json: bool) -> None:
    listed = with_database(lambda db, _: entries.takedowns(db))
    if as_json:
        output.print_json(listed)
    else:
        output.table(listed, {"SINCE": "created_at", "URL": "url"}, "No article is taken down.")
