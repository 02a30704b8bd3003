"""Readers: users, password."""

from typing import Annotated

import typer

from youfeed import admin
from youfeed.cli import output
from youfeed.cli.common import Json, with_database
from youfeed.db.paging import Window
from youfeed.users import accounts

commands = typer.Typer()


@commands.command("users")
def list_users(as_json: Json = False) -> None:
    """List those who follow a feed or have a password, with their numbers of feeds."""
    listed = with_database(lambda db, _: admin.browse_users(db, Window())).rows
    if as_json:
        output.print_json(listed)
    else:
        columns = {"USER": "user", "SUBSCRIPTIONS": "subscriptions"}
        output.table(listed, columns, "Nobody follows a feed: `youfeed add SOURCE` follows one.")


@commands.command()
def password(
    user: Annotated[str, typer.Argument(metavar="USER")],
    as_json: Json = False,
) -> None:
    """Make a new password for USER's page at /me and RSS apps, and end the old one's sessions.

    It is shown this once.
    """
    made = with_database(lambda db, _: accounts.new_password(db, user))
    output.report({"user": user, "password": made}, as_json, made)
