"""Users, and the keys and webhooks of the operator's own app."""

from aiohttp import web

from youfeed.accounts import credentials, invitations, keys
from youfeed.accounts.keys import Scope
from youfeed.admin import actions, overviews
from youfeed.alerts import webhooks
from youfeed.alerts.webhooks import Event
from youfeed.db.paging import Window, page_of
from youfeed.display import count
from youfeed.errors import NotFound, UsageError
from youfeed.feeds import listing
from youfeed.reading import subscriptions
from youfeed.web import pages
from youfeed.web.dashboard import render
from youfeed.web.dashboard.render import ROWS, browse, user_in
from youfeed.web.pages import link
from youfeed.web.routing import Call, Routes

_MOST_OFFERED = 10

routes = Routes()


@routes.add("GET", "/users")
async def user_list(call: Call) -> web.Response:
    users = await overviews.browse_users(call.db, render.window(call), call.number("feed") or None)
    return render.page(call, "users.html", users=users)


@routes.add("GET", "/user", form_on=user_list)
async def user_page(call: Call) -> web.Response:
    user, window = await user_in(call, "name"), render.window(call)
    which = listing.Filter(follower=user, search=window.search.strip() or None)
    return render.page(
        call,
        "user.html",
        user=user,
        held=await overviews.user_data(call.db, user),
        feeds=await browse(call, which, listing.Order.NEWEST, ROWS, window.offset),
    )


@routes.add("POST", "/user")
async def new_password(call: Call) -> web.StreamResponse:
    user = await user_in(call, "name")
    password = await credentials.new_password(call.db, user)
    notice = "This password opens their personal page and RSS apps, and their sessions have ended."
    return render.done(call, link("/user", name=user), notice, secret=password)


@routes.add("POST", "/user/invitation")
async def invite(call: Call) -> web.Response:
    made = await invitations.invite(call.db, await user_in(call, "name"))
    notice = f"At this link they can choose a password, once and within {invitations.DAYS} days."
    return render.done(call, link("/user", name=made.user), notice, secret=call.url(made.path))


@routes.add("GET", "/user/data.json")
async def export(call: Call) -> web.Response:
    return await pages.user_data(call, await user_in(call, "name"), "user.json")


@routes.add("GET", "/user/delete")
async def ask_before_deleting(call: Call) -> web.Response:
    user = await user_in(call, "name")
    if await call.app.user_data.holds_any(user):
        held = await overviews.user_data(call.db, user)
        return render.page(call, "delete_user.html", user=user, held=held)
    near = await overviews.browse_users(call.db, Window(user, _MOST_OFFERED))
    return render.page(call, "delete_user.html", user=user, held=None, near=near.rows)


@routes.add("POST", "/user/delete")
async def delete(call: Call) -> web.Response:
    user = await user_in(call, "name")
    if not await call.app.user_data.holds_any(user):
        return render.done(
            call, link("/user/delete", name=user), "Nothing was deleted.", warning=True
        )
    held = await overviews.user_data(call.db, user)
    await call.app.user_data.erase(user)
    return render.done(
        call, "/users", f"Deleted {user}, with {count(held.subscriptions, 'subscription')}."
    )


@routes.add("GET", "/subscription")
async def subscription_page(call: Call) -> web.Response:
    user = await user_in(call, "name")
    own = await subscriptions.arrange(call.db, user, call.number("feed"))
    return render.page(call, "subscription.html", user=user, own=own)


@routes.add("POST", "/subscription", form_on=subscription_page)
async def arrange(call: Call) -> web.Response:
    user, lines = await user_in(call, "name"), call.form.get("folders", "").splitlines()
    folders = [line for line in lines if line.strip()]
    await subscriptions.check_names(call.db, user, call.text("title"), folders)
    own = await subscriptions.arrange(
        call.db, user, call.number("feed"), custom_title=call.text("title"), folders=folders
    )
    place = ", ".join(own.folders) or "no folder"
    return render.done(call, link("/user", name=user), f"Saved: feed {own.feed.id} is in {place}.")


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
    made = await actions.add_key(call.db, call.text("name"), Scope(scope), render.operator(call))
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
    await actions.revoke_key(call.db, name := call.name("name"), render.operator(call))
    return render.done(
        call, "/keys", f"The key '{name}' is revoked, in all processes within 5 seconds."
    )


@routes.add("GET", "/webhooks")
async def webhook_list(call: Call) -> web.Response:
    listed = page_of(
        await webhooks.list_webhooks(call.db), lambda one: one.url, render.window(call)
    )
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
    for webhook in await webhooks.list_webhooks(call.db):
        if webhook.id == call.number("id"):
            return render.page(call, "remove_webhook.html", webhook=webhook)
    raise NotFound("There is no such webhook: it may have been removed already.")


@routes.add("POST", "/webhooks/remove")
async def remove_webhook(call: Call) -> web.Response:
    await actions.remove_webhook(call.db, call.number("id"), render.operator(call))
    return render.done(call, "/webhooks", f"Removed webhook {call.number('id')}.")
