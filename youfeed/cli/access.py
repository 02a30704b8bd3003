"""Who may come in, and who is told: users, password, keys, webhooks."""

from typing import Annotated

import typer

from youfeed.accounts import credentials
from youfeed.admin import actions, keys, overviews
from youfeed.admin.keys import Scope
from youfeed.admin.record import Operator
from youfeed.alerts.types import Event, Webhook
from youfeed.alerts.webhooks import list_webhooks
from youfeed.cli import output
from youfeed.cli.common import Json, Note, with_database
from youfeed.db.paging import Window
from youfeed.display import as_dict, count, duration, iso

commands = typer.Typer()


@commands.command("users")
def list_users(as_json: Json = False) -> None:
    """List those who follow a feed or have a password, with their numbers of feeds."""
    listed = with_database(lambda db, _: overviews.browse_users(db, Window())).rows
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
    made = with_database(lambda db, _: credentials.new_password(db, user))
    output.report({"user": user, "password": made}, as_json, made)


key_commands = typer.Typer(
    name="keys", help="Make, list and revoke keys to the API.", no_args_is_help=True
)

commands.add_typer(key_commands)

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose key it is, such as 'app'.")]


@key_commands.command("add")
def add_key(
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


@key_commands.command("list")
def list_keys(as_json: Json = False) -> None:
    """List the keys' names and scopes."""
    listed = with_database(lambda db, _: keys.listing(db))
    if as_json:
        output.print_json(listed)
    else:
        columns = {"NAME": "name", "SCOPE": "scope", "CREATED": "created_at"}
        output.table(listed, columns, "There are no keys: `youfeed keys add` makes one.")


@key_commands.command()
def revoke(name: Name, note: Note = None, as_json: Json = False) -> None:
    """End a key, in all running processes within 5 seconds."""
    with_database(lambda db, _: keys.revoke(db, name, Operator(note=note)))
    output.report({"name": name, "revoked": True}, as_json, f"The key '{name}' is revoked.")


group = typer.Typer()
commands.add_typer(group, name="webhooks")


@group.callback(invoke_without_command=True)
def webhooks(context: typer.Context, as_json: Json = False) -> None:
    """List, add or remove the webhooks that tell your app of changes and alerts."""
    if context.invoked_subcommand is None:
        list_(as_json)
    else:
        context.default_map = {context.invoked_subcommand: {"as_json": as_json}}


@group.command("list")
def list_(as_json: Json = False) -> None:
    """List the webhooks, each with its lag and last error."""
    found = with_database(lambda db, _: list_webhooks(db))
    if as_json:
        output.print_json(found)
        return
    rows = [as_dict(one) | {"events": ", ".join(one.events), "state": _state(one)} for one in found]
    columns = {"ID": "id", "URL": "url", "EVENTS": "events", "STATE": "state"}
    columns |= {"NEXT ATTEMPT": "next_attempt_at", "FAILED AT": "last_error_at"}
    empty = "There is no webhook: add one with `youfeed webhooks add URL`."
    output.table(rows, columns | {"LAST ERROR": "last_error"}, empty)


@group.command()
def add(
    url: Annotated[str, typer.Argument(metavar="URL", help="Your own app.")],
    events: Annotated[
        list[Event] | None, typer.Option("--event", help="Only this type. May be repeated.")
    ] = None,
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Have changes and alerts posted to a URL from now on."""
    by = Operator(note=note)
    new = with_database(lambda db, _: actions.add_webhook(db, url, events or list(Event), by))
    sentence = f"Added webhook {new.id}. Its secret is shown only this once: {new.secret}"
    output.report(new, as_json, sentence)


@group.command()
def remove(
    webhook_id: Annotated[int, typer.Argument(metavar="ID", min=0, max=2**63 - 1)],
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Remove a webhook, with all that it has yet to be sent."""
    with_database(lambda db, _: actions.remove_webhook(db, webhook_id, Operator(note=note)))
    output.report({"id": webhook_id}, as_json, f"Removed webhook {webhook_id}.")


def summary(webhook: Webhook) -> str:
    """Its line in `status`."""
    if webhook.last_error_at is None:
        return _state(webhook)
    return f"{_state(webhook)}; last error at {iso(webhook.last_error_at)}: {webhook.last_error}"


def _state(webhook: Webhook) -> str:
    lag = round(webhook.lag_seconds)
    if webhook.failures:
        return f"{duration(lag)} behind, {count(webhook.failures, 'failure')}"
    return f"{duration(lag)} behind" if lag >= 2 else "up to date"
