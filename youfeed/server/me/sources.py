"""Finding sources, following them, and arranging them in folders."""

from aiohttp import web

from youfeed import alerts, feeds, users
from youfeed.errors import NotFound, YoufeedError
from youfeed.server import cursors, pages
from youfeed.server.context import Call
from youfeed.server.me import cards, render
from youfeed.server.me.languages import link
from youfeed.server.me.render import HOME
from youfeed.server.routing import Routes
from youfeed.users import MAX_SUBSCRIPTIONS, Subscription

_PAGE = 20
_LONGEST_NAME = 200
_CATALOGUE = f"{HOME}/catalogue"
_CHANGED = f"{HOME}/sources?done=changed"

routes = Routes(HOME)


@routes.add("GET", "/catalogue")
async def catalogue(call: Call) -> web.Response:
    name = call.text("q")[:_LONGEST_NAME]
    return await _catalogue(call, name, typed=name)


@routes.add("GET", "/catalogue/{feed}")
async def preview(call: Call) -> web.Response:
    db = call.db
    source = await feeds.listed_feed(db, call.id("feed"))
    page = await users.page(db, users.Query(feed_id=source.id, listed=True), _PAGE)
    shown = await cards.of_entries(db, call.user, page.entries)
    return await render.page(call, "preview.html", source=source, cards=shown)


@routes.add("POST", "/follow")
async def follow(call: Call) -> web.Response:
    if call.text("feed"):
        await users.follow_listed(call.db, call.user, call.id("feed"))
        return pages.go_to(render.here(call))
    site = call.text("site")
    if " " in site or not any(sign in site for sign in ".:"):  # A name, and no address.
        return pages.go_to(link(_CATALOGUE, q=site[:_LONGEST_NAME]))
    try:
        with call.server.tasks.place_for(site):
            followed = await call.app.following.follow(call.user, site, most=MAX_SUBSCRIPTIONS)
    except YoufeedError as error:
        return await _catalogue(call, "", typed=site, error=error)
    subscription = await _subscription(call, followed.feed.id)
    return await render.page(
        call, "source.html", subscription=subscription, others=followed.others, done="followed"
    )


@routes.add("POST", "/unfollow")
async def unfollow(call: Call) -> web.Response:
    if feed := await feeds.by_id(call.db, call.id("feed")):
        await users.unfollow(call.db, call.user, feed.id)
    return pages.go_to(render.here(call))


@routes.add("GET", "/sources")
async def list_sources(call: Call) -> web.Response:
    counts = await users.counts(call.db, call.user)
    shelves: dict[str, list[feeds.Summary]] = {name: [] for name in counts.folders}
    followed = await users.subscriptions(call.db, call.user)
    for own in sorted(followed, key=lambda own: cards.name_of(cards.as_named(own)).casefold()):
        for folder in own.folders or [""]:
            shelves.setdefault(folder, []).append(cards.as_named(own))
    return await render.page(call, "sources.html", counts=counts, shelves=list(shelves.items()))


@routes.add("GET", "/sources/{feed}")
async def show_source(call: Call) -> web.Response:
    subscription = await _subscription(call, call.id("feed"))
    return await render.page(call, "source.html", subscription=subscription, others=[])


@routes.add("POST", "/sources/{feed}")
async def arrange(call: Call) -> web.Response:
    folders = [name for name in call.form.getall("folder", []) if name.strip()]
    title = call.text("title")
    await users.arrange(call.db, call.user, call.id("feed"), custom_title=title, folders=folders)
    return pages.go_to(_CHANGED)


@routes.add("POST", "/folders")
async def rename_folder(call: Call) -> web.Response:
    await alerts.rename_folder(call.db, call.user, call.text("folder"), call.text("name"))
    return pages.go_to(_CHANGED)


@routes.add("POST", "/folders/remove")
async def remove_folder(call: Call) -> web.Response:
    await users.remove_folder(call.db, call.user, call.text("folder"))
    return pages.go_to(_CHANGED)


async def _catalogue(
    call: Call, name: str, typed: str, error: YoufeedError | None = None
) -> web.Response:
    after = cursors.to_rank(cursor) if (cursor := call.text("cursor")) else None
    found, following = await feeds.search_catalogue(call.db, name, _PAGE, after)
    return await render.page(
        call,
        "catalogue.html",
        error,
        q=name,
        typed=typed,
        found=found,
        next=following and link(_CATALOGUE, q=name, cursor=cursors.of_rank(following)),
        here=link(_CATALOGUE, q=name, cursor=cursor),
    )


async def _subscription(call: Call, feed_id: int) -> Subscription:
    if not (found := await users.subscriptions(call.db, call.user, feeds.Filter(ids=[feed_id]))):
        raise NotFound(f"The user does not follow feed {feed_id}.")
    return found[0]
