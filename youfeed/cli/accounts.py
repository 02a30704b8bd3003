"""Letting readers in: password."""

from typing import Annotated

import typer

from youfeed.cli import output
from youfeed.cli.common import Json, with_database
from youfeed.users import accounts

commands = typer.Typer()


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
