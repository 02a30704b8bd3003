"""Finding sources, following them, and arranging them in folders."""

from aiohttp import web

from youfeed import alerts, feeds, users
from youfeed.errors import NotFound, YoufeedError
from youfeed.server import pages
from youfeed.server.me import cards
from youfeed.server.me.languages import link
from youfeed.server.me.visit import HOME, Routes, Visit
from youfeed.server.services import FOLLOWING
from youfeed.server.tasks import TASKS
from youfeed.server.v1 import cursors
from youfeed.users import MAX_SUBSCRIPTIONS, Subscription

_PAGE = 20
_LONGEST_NAME = 200
_CATALOGUE = f"{HOME}/catalogue"
_CHANGED = f"{HOME}/sources?done=changed"

routes = Routes()


@routes.get("/catalogue")
async def catalogue(visit: Visit) -> web.Response:
    name = visit.text("q")[:_LONGEST_NAME]
    return await _catalogue(visit, name, typed=name)


@routes.get("/catalogue/{feed}")
async def preview(visit: Visit) -> web.Response:
    db = visit.db
    source = await feeds.listed_feed(db, visit.number("feed"))
    page = await users.page(db, users.Query(feed_id=source.id, listed=True), _PAGE)
    shown = await cards.of_entries(db, visit.user, page.entries)
    return await visit.page("preview.html", source=source, cards=shown)


@routes.post("/follow")
async def follow(visit: Visit) -> web.Response:
    if visit.text("feed"):
        await users.follow_listed(visit.db, visit.user, visit.number("feed"))
        return pages.go_to(visit.here)
    site, app = visit.text("site"), visit.request.app
    if " " in site or not any(sign in site for sign in ".:"):  # A name, and no address.
        return pages.go_to(link(_CATALOGUE, q=site[:_LONGEST_NAME]))
    try:
        with app[TASKS].place_for(site):
            followed = await app[FOLLOWING].follow(visit.user, site, most=MAX_SUBSCRIPTIONS)
    except YoufeedError as error:
        return await _catalogue(visit, "", typed=site, error=error)
    subscription = await _subscription(visit, followed.feed.id)
    return await visit.page(
        "source.html", subscription=subscription, others=followed.others, done="followed"
    )


@routes.post("/unfollow")
async def unfollow(visit: Visit) -> web.Response:
    if feed := await feeds.by_id(visit.db, visit.number("feed")):
        await users.unfollow(visit.db, visit.user, feed.id)
    return pages.go_to(visit.here)


@routes.get("/sources")
async def list_sources(visit: Visit) -> web.Response:
    shelves: dict[str, list[feeds.Summary]] = {name: [] for name in (await visit.counts()).folders}
    followed = await users.subscriptions(visit.db, visit.user)
    for own in sorted(followed, key=lambda own: cards.name_of(cards.as_named(own)).casefold()):
        for folder in own.folders or [""]:
            shelves.setdefault(folder, []).append(cards.as_named(own))
    return await visit.page("sources.html", shelves=list(shelves.items()))


@routes.get("/sources/{feed}")
async def show_source(visit: Visit) -> web.Response:
    subscription = await _subscription(visit, visit.number("feed"))
    return await visit.page("source.html", subscription=subscription, others=[])


@routes.post("/sources/{feed}")
async def arrange(visit: Visit) -> web.Response:
    folders = [name for name in visit.form.getall("folder", []) if name.strip()]
    title = visit.text("title")
    await users.arrange(
        visit.db, visit.user, visit.number("feed"), custom_title=title, folders=folders
    )
    return pages.go_to(_CHANGED)


@routes.post("/folders")
async def rename_folder(visit: Visit) -> web.Response:
    await alerts.rename_folder(visit.db, visit.user, visit.text("folder"), visit.text("name"))
    return pages.go_to(_CHANGED)


@routes.post("/folders/remove")
async def remove_folder(visit: Visit) -> web.Response:
    await users.remove_folder(visit.db, visit.user, visit.text("folder"))
    return pages.go_to(_CHANGED)


async def _catalogue(
    visit: Visit, name: str, typed: str, error: YoufeedError | None = None
) -> web.Response:
    after = cursors.to_rank(cursor) if (cursor := visit.text("cursor")) else None
    found, following = await feeds.search_catalogue(visit.db, name, _PAGE, after)
    return await visit.page(
        "catalogue.html",
        error,
        q=name,
        typed=typed,
        found=found,
        next=following and link(_CATALOGUE, q=name, cursor=cursors.of_rank(following)),
        here=link(_CATALOGUE, q=name, cursor=cursor),
    )


async def _subscription(visit: Visit, feed_id: int) -> Subscription:
    if not (found := await users.subscriptions(visit.db, visit.user, feeds.Filter(ids=[feed_id]))):
        raise NotFound(f"The user does not follow feed {feed_id}.")
    return found[0]
