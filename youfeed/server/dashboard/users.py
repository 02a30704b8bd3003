"""Users. A name may hold any character, so it travels in the query and not in the path."""

from aiohttp import web

from youfeed import admin, feeds, users
from youfeed.db.paging import Window
from youfeed.display import count, to_json
from youfeed.errors import UsageError
from youfeed.server.dashboard.feeds import browse
from youfeed.server.dashboard.view import ROWS, Routes, View, download, link
from youfeed.server.services import USER_DATA
from youfeed.users import accounts

_MOST_OFFERED = 10

routes = Routes()


async def user_in(view: View, field: str, default: str = "") -> str:
    """Without the spaces that were typed around it, unless there is a user who has them."""
    name = view.value(field)
    if name != name.strip() and not await view.app[USER_DATA].holds_any(name):
        name = name.strip()
    name = name or default
    if not 0 < len(name) <= users.MAX_USER_LENGTH:
        raise UsageError(f"A user's name has 1 to {users.MAX_USER_LENGTH} printable characters.")
    return name


@routes.get("/users")
async def user_list(view: View) -> web.Response:
    feed_id = view.number("feed") or None
    return view.page("users.html", users=await admin.browse_users(view.db, view.window, feed_id))


@routes.get("/user", form_on=user_list)
async def user_page(view: View) -> web.Response:
    user, window = await user_in(view, "name"), view.window
    which = feeds.Filter(follower=user, search=window.search.strip() or None)
    return view.page(
        "user.html",
        user=user,
        held=await admin.holdings(view.db, user),
        feeds=await browse(view, which, feeds.Order.NEWEST, ROWS, window.offset),
    )


@routes.post("/user")
async def new_password(view: View) -> web.StreamResponse:
    user = await user_in(view, "name")
    password = await accounts.new_password(view.db, user)
    notice = "This password opens their personal page and RSS apps, and their sessions have ended."
    return view.done(link("/user", name=user), notice, secret=password)


@routes.get("/user/data.json")
async def export(view: View) -> web.Response:
    document = await view.app[USER_DATA].export(await user_in(view, "name"))
    return download(to_json(document, 2).encode(errors="replace"), "user.json", "application/json")


@routes.get("/user/delete")
async def ask_before_deleting(view: View) -> web.Response:
    user = await user_in(view, "name")
    if await view.app[USER_DATA].holds_any(user):
        return view.page("delete_user.html", user=user, held=await admin.holdings(view.db, user))
    near = await admin.browse_users(view.db, Window(user, _MOST_OFFERED))
    return view.page("delete_user.html", user=user, held=None, near=near.rows)


@routes.post("/user/delete")
async def delete(view: View) -> web.Response:
    user = await user_in(view, "name")
    if not await view.app[USER_DATA].holds_any(user):
        return view.done(link("/user/delete", name=user), "Nothing was deleted.", warning=True)
    held = await admin.holdings(view.db, user)
    await view.app[USER_DATA].erase(user)
    return view.done("/users", f"Deleted {user}, with {count(held.subscriptions, 'subscription')}.")


@routes.get("/subscription")
async def subscription_page(view: View) -> web.Response:
    user = await user_in(view, "name")
    own = await users.arrange(view.db, user, view.number("feed"))
    return view.page("subscription.html", user=user, own=own)


@routes.post("/subscription", form_on=subscription_page)
async def arrange(view: View) -> web.Response:
    user, lines = await user_in(view, "name"), view.form.get("folders", "").splitlines()
    folders = [line for line in lines if line.strip()]
    await users.check_names(view.db, user, view.value("title"), folders)
    own = await users.arrange(
        view.db, user, view.number("feed"), custom_title=view.value("title"), folders=folders
    )
    place = ", ".join(own.folders) or "no folder"
    return view.done(link("/user", name=user), f"Saved: feed {own.feed.id} is in {place}.")
