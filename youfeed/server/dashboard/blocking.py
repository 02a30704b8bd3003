"""A host's opt-out, and lifting it."""

from aiohttp import web

from youfeed.admin import actions
from youfeed.display import count
from youfeed.server.dashboard.feed_actions import outlook
from youfeed.server.dashboard.hosts import path_of
from youfeed.server.dashboard.view import Routes, View

routes = Routes()


async def _form(view: View) -> web.Response:
    return view.page("block.html", preview=None)


@routes.get("/block", form_on=_form)
async def ask_before_blocking(view: View) -> web.Response:
    if not view.value("host"):
        return await _form(view)
    return view.page("block.html", preview=await actions.preview_block(view.db, view.value("host")))


@routes.post("/block", form_on=_form)
async def block(view: View) -> web.Response:
    purge = bool(view.value("purge"))
    done = await actions.block(view.db, view.value("host"), purge=purge, by=view.operator)
    purged = f", {count(done.purged_entries, 'entry', 'entries')} deleted" if purge else ""
    notice = f"Blocked {done.host} and its subdomains: {count(done.feeds, 'feed')} stopped{purged}."
    return view.done(path_of(done.host), f"{notice} {done.hint or ''}", warning=bool(done.hint))


@routes.post("/unblock")
async def unblock(view: View) -> web.Response:
    done = await actions.unblock(view.db, view.value("host"), view.operator)
    notice = f"Unblocked {done.host}: {count(done.feeds, 'feed')} restarted."
    if done.feeds:
        notice += f" {await outlook(view)}"
    elif not done.was_held:
        notice = f"{done.host} was neither blocked nor paused, so there was nothing to lift."
    if done.still_opted_out:
        notice += f" Still opted out, until unblocked by name: {', '.join(done.still_opted_out)}."
    return view.done(path_of(done.host), notice, warning=bool(done.still_opted_out))
