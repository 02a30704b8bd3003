"""What the operator's own app holds: keys to the API, and webhooks."""

from aiohttp import web

from youfeed import alerts
from youfeed.admin import actions, keys
from youfeed.admin.types import Scope
from youfeed.alerts import Event
from youfeed.db.paging import page_of
from youfeed.errors import NotFound, UsageError
from youfeed.server.dashboard.view import Routes, View

routes = Routes()


@routes.get("/keys")
async def key_list(view: View) -> web.Response:
    listed = page_of(await keys.listing(view.db), lambda k: f"{k.name} {k.scope}", view.window)
    return view.page("keys.html", keys=listed, scopes=list(Scope))


@routes.post("/keys", form_on=key_list)
async def add_key(view: View) -> web.Response:
    if (scope := view.value("scope")) not in list(Scope):
        raise UsageError(f"A key's scope is one of {', '.join(Scope)}.")
    made = await keys.add(view.db, view.value("name").strip(), Scope(scope), view.operator)
    notice = f"The key '{made.name}' is made, with the scope {made.scope}."
    return view.done("/keys", notice, secret=made.key)


@routes.get("/keys/revoke")
async def ask_before_revoking(view: View) -> web.Response:
    for listed in await keys.listing(view.db):
        if listed.name == view.value("name"):
            return view.page("revoke_key.html", listed=listed)
    raise NotFound("There is no such key: it may have been revoked already.")


@routes.post("/keys/revoke")
async def revoke_key(view: View) -> web.Response:
    await keys.revoke(view.db, name := view.value("name"), view.operator)
    return view.done("/keys", f"The key '{name}' is revoked, in all processes within 5 seconds.")


@routes.get("/webhooks")
async def webhook_list(view: View) -> web.Response:
    listed = page_of(await alerts.list_webhooks(view.db), lambda one: one.url, view.window)
    return view.page("webhooks.html", webhooks=listed)


@routes.post("/webhooks", form_on=webhook_list)
async def add_webhook(view: View) -> web.Response:
    events = [event for event in Event if view.value("events") in (event, "")]
    if not events:
        raise UsageError(f"A webhook takes {' or '.join(Event)}, or both.")
    made = await actions.add_webhook(view.db, view.value("url"), events, view.operator)
    notice = f"Webhook {made.id} is added, and signs with this secret."
    return view.done("/webhooks", notice, secret=made.secret)


@routes.get("/webhooks/remove")
async def ask_before_removing(view: View) -> web.Response:
    for webhook in await alerts.list_webhooks(view.db):
        if webhook.id == view.number("id"):
            return view.page("remove_webhook.html", webhook=webhook)
    raise NotFound("There is no such webhook: it may have been removed already.")


@routes.post("/webhooks/remove")
async def remove_webhook(view: View) -> web.Response:
    await actions.remove_webhook(view.db, view.number("id"), view.operator)
    return view.done("/webhooks", f"Removed webhook {view.number('id')}.")
