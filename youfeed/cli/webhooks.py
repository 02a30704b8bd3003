"""Webhooks: list, add, remove."""

from typing import Annotated

import typer

from youfeed import alerts
from youfeed.admin import actions
from youfeed.admin.types import Operator
from youfeed.alerts import Event, Webhook
from youfeed.cli import output
from youfeed.cli.common import Json, Note, with_database
from youfeed.display import as_dict, count, duration, iso

commands = typer.Typer()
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
    found = with_database(lambda db, _: alerts.list_webhooks(db))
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
