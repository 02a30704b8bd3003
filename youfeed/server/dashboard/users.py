"""Users. A name may hold any character, so it travels in the query and not in the path."""

from aiohttp import web

from youfeed import admin, feeds, users
from youfeed.db.paging import Window
from youfeed.display import count, to_json
from youfeed.errors import UsageError
from youfeed.server.context import Call
from youfeed.server.dashboard import render
from youfeed.server.dashboard.feeds import browse
from youfeed.server.dashboard.render import ROWS, download, link
from youfeed.server.routing import Routes
from youfeed.users import accounts

_MOST_OFFERED = 10

routes = Routes()


async def user_in(call: Call, field: str, default: str = "") -> str:
    """Without the spaces that were typed around it, unless there is a user who has them."""
    name = call.name(field)
    if name != name.strip() and not await call.app.user_data.holds_any(name):
        name = name.strip()
    name = name or default
    if not 0 < len(name) <= users.MAX_USER_LENGTH:
        raise UsageError(f"A user's name has 1 to {users.MAX_USER_LENGTH} printable characters.")
    return name


@routes.add("GET", "/users")
async def user_list(call: Call) -> web.Response:
    feed_id = call.number("feed") or None
    return render.page(
        call, "users.html", users=await admin.browse_users(call.db, render.window(call), feed_id)
    )


@routes.add("GET", "/user", form_on=user_list)
async def user_page(call: Call) -> web.Response:
    user, window = await user_in(call, "name"), render.window(call)
    which = feeds.Filter(follower=user, search=window.search.strip() or None)
    return render.page(
        call,
        "user.html",
        user=user,
        held=await admin.holdings(call.db, user),
        feeds=await browse(call, which, feeds.Order.NEWEST, ROWS, window.offset),
    )


@routes.add("POST", "/user")
async def new_password(call: Call) -> web.StreamResponse:
    user = await user_in(call, "name")
    password = await accounts.new_password(call.db, user)
    notice = "This password opens their personal page and RSS apps, and their sessions have ended."
    return render.done(call, link("/user", name=user), notice, secret=password)


@routes.add("GET", "/user/data.json")
async def export(call: Call) -> web.Response:
    document = await call.app.user_data.export(await user_in(call, "name"))
    return download(to_json(document, 2).encode(errors="replace"), "user.json", "application/json")


@routes.add("GET", "/user/delete")
async def ask_before_deleting(call: Call) -> web.Response:
    user = await user_in(call, "name")
    if await call.app.user_data.holds_any(user):
        return render.page(
            call, "delete_user.html", user=user, held=await admin.holdings(call.db, user)
        )
    near = await admin.browse_users(call.db, Window(user, _MOST_OFFERED))
    return render.page(call, "delete_user.html", user=user, held=None, near=near.rows)


@routes.add("POST", "/user/delete")
async def delete(call: Call) -> web.Response:
    user = await user_in(call, "name")
    if not await call.app.user_data.holds_any(user):
        return render.done(
            call, link("/user/delete", name=user), "Nothing was deleted.", warning=True
        )
    held = await admin.holdings(call.db, user)
    await call.app.user_data.erase(user)
    return render.done(
        call, "/users", f"Deleted {user}, with {count(held.subscriptions, 'subscription')}."
    )


@routes.add("GET", "/subscription")
async def subscription_page(call: Call) -> web.Response:
    user = await user_in(call, "name")
    own = await users.arrange(call.db, user, call.number("feed"))
    return render.page(call, "subscription.html", user=user, own=own)


@routes.add("POST", "/subscription", form_on=subscription_page)
async def arrange(call: Call) -> web.Response:
    user, lines = await user_in(call, "name"), call.form.get("folders", "").splitlines()
    folders = [line for line in lines if line.strip()]
    await users.check_names(call.db, user, call.text("title"), folders)
    own = await users.arrange(
        call.db, user, call.number("feed"), custom_title=call.text("title"), folders=folders
    )
    place = ", ".join(own.folders) or "no folder"
    return render.done(call, link("/user", name=user), f"Saved: feed {own.feed.id} is in {place}.")
