"""The catalogue: its sections, and the readers' suggestions for it."""

from aiohttp import web

from youfeed.admin import actions
from youfeed.display import count
from youfeed.feeds import records
from youfeed.feeds.listing import Filter, Order
from youfeed.parsing.lists import write_opml
from youfeed.reading import following, sections
from youfeed.threads import compute
from youfeed.web.dashboard import render
from youfeed.web.dashboard.render import ROWS, browse
from youfeed.web.pages import download
from youfeed.web.routing import Call, Routes

routes = Routes()


@routes.add("GET", "/catalogue")
async def catalogue_page(call: Call) -> web.Response:
    offset = render.window(call).offset
    return render.page(
        call,
        "catalogue.html",
        sections=await sections.sections(call.db),
        suggestions=await browse(call, Filter(suggested=True), Order.FOLLOWERS, ROWS, offset),
    )


@routes.add("POST", "/catalogue/suggestions", form_on=catalogue_page)
async def judge_suggestion(call: Call) -> web.Response:
    feed = await records.resolve(call.db, call.text("feed"))
    is_accepted, section = call.text("listed") == "yes", call.text("section")
    wanted = actions.FeedOptions(
        listed=is_accepted, sections=[section] if is_accepted and section else None
    )
    await actions.set_options(call.db, call.settings, [feed], wanted, render.operator(call))
    outcome = "is listed" if is_accepted else "is turned down, and will not be suggested again"
    return render.done(call, "/catalogue", f"Feed {feed.id} {outcome}.")


@routes.add("POST", "/catalogue/starter", form_on=catalogue_page)
async def list_starter(call: Call) -> web.Response:
    starter = following.read_import(sections.starter(), "The starter catalogue")
    result = await following.store_import(call.db, call.settings, None, starter, relabels=False)
    notice = f"Listed {count(result['listed'], 'site')}. Each is searched when somebody follows it."
    return render.done(call, "/catalogue", notice)


@routes.add("GET", "/catalogue.opml")
async def export_catalogue(call: Call) -> web.Response:
    listed = await sections.export(call.db)
    body = await compute(lambda: write_opml(listed), is_heavy=True)
    return download(body, "catalogue.opml", "text/x-opml")
