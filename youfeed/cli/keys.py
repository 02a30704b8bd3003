"""Keys to the API: keys add, list and revoke."""

from typing import Annotated

import typer

from youfeed.admin import keys
from youfeed.admin.types import Operator, Scope
from youfeed.cli import output
from youfeed.cli.common import Json, Note, with_database

commands = typer.Typer(
    name="keys", help="Make, list and revoke keys to the API.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose key it is, such as 'app'.")]


@commands.command()
def add(
    name: Name,
    scope: Annotated[Scope, typer.Option(help="The routes that it opens.")],
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Make a key, and show it this once."""
    made = with_database(lambda db, _: keys.add(db, name, scope, Operator(note=note)))
    output.report(made, as_json, made.key)
    if not as_json:
        output.complain(f"Keep the key '{name}' ({scope}) now: it cannot be shown again.")


@commands.command("list")
def list_keys(as_json: Json = False) -> None:
    """List the keys' names and scopes."""
    listed = with_database(lambda db, _: keys.listing(db))
    if as_json:
        output.print_json(listed)
    else:
        columns = {"NAME": "name", "SCOPE": "scope", "CREATED": "created_at"}
        output.table(listed, columns, "There are no keys: `youfeed keys add` makes one.")


@commands.command()
def revoke(name: Name, note: Note = None, as_json: Json = False) -> None:
    """End a key, in all running processes within 5 seconds."""
    with_database(lambda db, _: keys.revoke(db, name, Operator(note=note)))
    output.report({"name": name, "revoked": True}, as_json, f"The key '{name}' is revoked.")
