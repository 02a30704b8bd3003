"""Who may come in, and who is told: users, invite, password, token, keys, webhooks."""

from typing import Annotated

import typer

from youfeed.accounts import credentials, invitations, keys
from youfeed.accounts.keys import Scope
from youfeed.admin import actions, overviews
from youfeed.admin.record import Operator
from youfeed.alerts.webhooks import Event, Webhook, list_webhooks
from youfeed.cli import output
from youfeed.cli.common import Json, Note, command
from youfeed.db import keyvalue
from youfeed.db.database import Database, open_database
from youfeed.db.paging import Window
from youfeed.display import as_dict, count, duration
from youfeed.settings import Settings

commands = typer.Typer()
key_commands = typer.Typer(help="Make, list and revoke keys to the API.", no_args_is_help=True)
webhook_commands = typer.Typer()
commands.add_typer(key_commands, name="keys")
commands.add_typer(webhook_commands, name="webhooks")

KeyName = Annotated[str, typer.Argument(metavar="NAME", help="Whose key it is, such as 'app'.")]


@command(commands)
async def users(db: Database) -> None:
    """List those who follow a feed or have a password, with their numbers of feeds."""
    listed = (await overviews.browse_users(db, Window())).rows
    columns = {"USER": "user", "SUBSCRIPTIONS": "subscriptions"}
    output.listing(listed, columns, "Nobody follows a feed: `youfeed add SOURCE` follows one.")


@command(commands)
async def invite(db: Database, user: Annotated[str, typer.Argument(metavar="USER")]) -> None:
    """Make a link at which USER chooses a password. It works once, within 7 days.

    Their present password works until then.
    """
    made = await invitations.invite(db, user)
    output.report(made, made.path)
    if not output.as_json.get():
        output.complain(f"Put this server's address before it, and send it to '{user}'.")


@command(commands)
async def password(db: Database, user: Annotated[str, typer.Argument(metavar="USER")]) -> None:
    """Make a new password for USER's page at /me and RSS apps, and end the old one's sessions.

    It is shown this once.
    """
    made = await credentials.new_password(db, user)
    output.report({"user": user, "password": made}, made)


@command(commands)
async def token() -> None:
    """Print the token for the API and the dashboard."""
    settings = Settings.from_environment()
    if not (value := settings.api_token):
        async with open_database(settings) as db:
            value = await keyvalue.api_token(db)
    output.report({"token": value}, value)


@command(key_commands, "add")
async def add_key(
    db: Database,
    name: KeyName,
    scope: Annotated[Scope, typer.Option(help="The routes that it opens.")],
    note: Note = None,
) -> None:
    """Make a key, and show it this once."""
    made = await actions.add_key(db, name, scope, Operator(note=note))
    output.report(made, made.key)
    if not output.as_json.get():
        output.complain(f"Keep the key '{name}' ({scope}) now: it cannot be shown again.")


@command(key_commands, "list")
async def list_keys(db: Database) -> None:
    """List the keys' names and scopes."""
    columns = {"NAME": "name", "SCOPE": "scope", "CREATED": "created_at"}
    empty = "There are no keys: `youfeed keys add` makes one."
    output.listing(await keys.listing(db), columns, empty)


@command(key_commands, "revoke")
async def revoke_key(db: Database, name: KeyName, note: Note = None) -> None:
    """End a key, in all running processes within 5 seconds."""
    await actions.revoke_key(db, name, Operator(note=note))
    output.report({"name": name, "revoked": True}, f"The key '{name}' is revoked.")


@webhook_commands.callback(invoke_without_command=True)
def webhooks(context: typer.Context, as_json: Json = False) -> None:
    """List, add or remove the webhooks that tell your app of changes and alerts."""
    if context.invoked_subcommand is None:
        show_webhooks(as_json)
    else:
        context.default_map = {context.invoked_subcommand: {"as_json": as_json}}


@command(webhook_commands, "list")
async def show_webhooks(db: Database) -> None:
    """List the webhooks, each with its lag and last error."""
    found = await list_webhooks(db)
    output.json(found)
    rows = (as_dict(w) | {"events": ", ".join(w.events), "state": webhook_state(w)} for w in found)
    columns = {"ID": "id", "URL": "url", "EVENTS": "events", "STATE": "state"}
    columns |= {"NEXT ATTEMPT": "next_attempt_at", "FAILED AT": "last_error_at"}
    empty = "There is no webhook: add one with `youfeed webhooks add URL`."
    output.table(rows, columns | {"LAST ERROR": "last_error"}, empty)


@command(webhook_commands, "add")
async def add_webhook(
    db: Database,
    url: Annotated[str, typer.Argument(metavar="URL", help="Your own app.")],
    events: Annotated[
        list[Event] | None, typer.Option("--event", help="Only this type. May be repeated.")
    ] = None,
    note: Note = None,
) -> None:
    """Have changes and alerts posted to a URL from now on."""
    new = await actions.add_webhook(db, url, events or list(Event), Operator(note=note))
    output.report(new, f"Added webhook {new.id}. Its secret is shown only this once: {new.secret}")


@command(webhook_commands, "remove")
async def remove_webhook(
    db: Database,
    webhook_id: Annotated[int, typer.Argument(metavar="ID", min=0, max=2**63 - 1)],
    note: Note = None,
) -> None:
    """Remove a webhook, with all that it has yet to be sent."""
    await actions.remove_webhook(db, webhook_id, Operator(note=note))
    output.report({"id": webhook_id}, f"Removed webhook {webhook_id}.")


def webhook_state(webhook: Webhook) -> str:
    lag = round(webhook.lag_seconds)
    if webhook.failures:
        return f"{duration(lag)} behind, {count(webhook.failures, 'failure')}"
    return f"{duration(lag)} behind" if lag >= 2 else "up to date"
