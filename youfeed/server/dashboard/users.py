"""Users. A name may hold any character, so it travels in the query and not in the path."""

from aiohttp import web

from youfeed import admin, feeds, users
from youfeed.display import count, to_json
from youfeed.errors import UsageError
from youfeed.server.dashboard.feeds import browse
from youfeed.server.dashboard.view import ROWS, Routes, View, download, link
from youfeed.server.services import USER_DATA
from youfeed.users import accounts

routes = Routes()


def checked_user(name: str) -> str:
    if not 0 < len(name) <= users.MAX_USER_LENGTH:
        raise UsageError(f"A user's name has 1 to {users.MAX_USER_LENGTH} printable characters.")
    return name


@routes.get("/users")
async def user_list(view: View) -> web.Response:
    feed_id = view.number("feed") or None
    return view.page("users.html", users=await admin.browse_users(view.db, view.window, feed_id))


@routes.get("/user", form_on=user_list)
async def user_page(view: View) -> web.Response:
    user, window = _user(view), view.window
    which = feeds.Filter(follower=user, search=window.search.strip() or None)
    return view.page(
        "user.html",
        user=user,
        held=await admin.holdings(view.db, user),
        feeds=await browse(view, which, feeds.Order.NEWEST, ROWS, window.offset),
    )


@routes.post("/user")
async def new_password(view: View) -> web.StreamResponse:
    password = await accounts.new_password(view.db, _user(view))
    return view.page("password.html", user=_user(view), password=password)


@routes.get("/user/data.json")
async def export(view: View) -> web.Response:
    document = await view.app[USER_DATA].export(_user(view))
    return download(to_json(document, 2).encode(errors="replace"), "user.json", "application/json")


@routes.get("/user/delete")
async def ask_before_deleting(view: View) -> web.Response:
    user = _user(view)
    return view.page("delete_user.html", user=user, held=await admin.holdings(view.db, user))


@routes.post("/user/delete")
async def delete(view: View) -> web.Response:
    held = await admin.holdings(view.db, user := _user(view))
    await view.app[USER_DATA].erase(user)
    return view.done("/users", f"Deleted {user}, with {count(held.subscriptions, 'subscription')}.")


@routes.get("/subscription")
async def subscription_page(view: View) -> web.Response:
    own = await users.arrange(view.db, _user(view), view.number("feed"))
    return view.page("subscription.html", user=_user(view), own=own)


@routes.post("/subscription", form_on=subscription_page)
async def arrange(view: View) -> web.Response:
    user, lines = _user(view), view.form.get("folders", "").splitlines()
    folders = [line for line in lines if line.strip()]
    await users.check_names(view.db, user, view.value("title"), folders)
    own = await users.arrange(
        view.db, user, view.number("feed"), custom_title=view.value("title"), folders=folders
    )
    place = ", ".join(own.folders) or "no folder"
    return view.done(link("/user", name=user), f"Saved: feed {own.feed.id} is in {place}.")


def _user(view: View) -> str:
    return checked_user(view.value("name"))
