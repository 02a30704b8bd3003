"""What the operator's own app holds: keys to the API, and webhooks."""

from aiohttp import web

from youfeed import alerts
from youfeed.admin import actions, keys
from youfeed.admin.types import Scope
from youfeed.alerts import Event
from youfeed.db.paging import page_of
from youfeed.errors import NotFound, UsageError
from youfeed.server.context import Call
from youfeed.server.dashboard import render
from youfeed.server.routing import Routes

routes = Routes()


@routes.add("GET", "/keys")
async def key_list(call: Call) -> web.Response:
    listed = page_of(
        await keys.listing(call.db), lambda k: f"{k.name} {k.scope}", render.window(call)
    )
    return render.page(call, "keys.html", keys=listed, scopes=list(Scope))


@routes.add("POST", "/keys", form_on=key_list)
async def add_key(call: Call) -> web.Response:
    if (scope := call.text("scope")) not in list(Scope):
        raise UsageError(f"A key's scope is one of {', '.join(Scope)}.")
    made = await keys.add(call.db, call.text("name"), Scope(scope), render.operator(call))
    notice = f"The key '{made.name}' is made, with the scope {made.scope}."
    return render.done(call, "/keys", notice, secret=made.key)


@routes.add("GET", "/keys/revoke")
async def ask_before_revoking(call: Call) -> web.Response:
    for listed in await keys.listing(call.db):
        if listed.name == call.name("name"):
            return render.page(call, "revoke_key.html", listed=listed)
    raise NotFound("There is no such key: it may have been revoked already.")


@routes.add("POST", "/keys/revoke")
async def revoke_key(call: Call) -> web.Response:
    await keys.revoke(call.db, name := call.name("name"), render.operator(call))
    return render.done(
        call, "/keys", f"The key '{name}' is revoked, in all processes within 5 seconds."
    )


@routes.add("GET", "/webhooks")
async def webhook_list(call: Call) -> web.Response:
    listed = page_of(await alerts.list_webhooks(call.db), lambda one: one.url, render.window(call))
    return render.page(call, "webhooks.html", webhooks=listed)


@routes.add("POST", "/webhooks", form_on=webhook_list)
async def add_webhook(call: Call) -> web.Response:
    events = [event for event in Event if call.text("events") in (event, "")]
    if not events:
        raise UsageError(f"A webhook takes {' or '.join(Event)}, or both.")
    made = await actions.add_webhook(call.db, call.text("url"), events, render.operator(call))
    notice = f"Webhook {made.id} is added, and signs with this secret."
    return render.done(call, "/webhooks", notice, secret=made.secret)


@routes.add("GET", "/webhooks/remove")
async def ask_before_removing(call: Call) -> web.Response:
    for webhook in await alerts.list_webhooks(call.db):
        if webhook.id == call.number("id"):
            return render.page(call, "remove_webhook.html", webhook=webhook)
    raise NotFound("There is no such webhook: it may have been removed already.")


@routes.add("POST", "/webhooks/remove")
async def remove_webhook(call: Call) -> web.Response:
    await actions.remove_webhook(call.db, call.number("id"), render.operator(call))
    return render.done(call, "/webhooks", f"Removed webhook {call.number('id')}.")
