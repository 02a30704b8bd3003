"""A host's opt-out, and lifting it."""

from aiohttp import web

from youfeed.admin import actions
from youfeed.display import count
from youfeed.server.context import Call
from youfeed.server.dashboard import render
from youfeed.server.dashboard.feed_actions import outlook
from youfeed.server.dashboard.hosts import path_of
from youfeed.server.routing import Routes

routes = Routes()


async def _form(call: Call) -> web.Response:
    return render.page(call, "block.html", preview=None)


@routes.add("GET", "/block", form_on=_form)
async def ask_before_blocking(call: Call) -> web.Response:
    if not call.text("host"):
        return await _form(call)
    return render.page(
        call, "block.html", preview=await actions.preview_block(call.db, call.text("host"))
    )


@routes.add("POST", "/block", form_on=_form)
async def block(call: Call) -> web.Response:
    purge = bool(call.text("purge"))
    done = await actions.block(call.db, call.text("host"), purge=purge, by=render.operator(call))
    purged = f", {count(done.purged_entries, 'entry', 'entries')} deleted" if purge else ""
    notice = f"Blocked {done.host} and its subdomains: {count(done.feeds, 'feed')} stopped{purged}."
    return render.done(
        call, path_of(done.host), f"{notice} {done.hint or ''}", warning=bool(done.hint)
    )


@routes.add("POST", "/unblock")
async def unblock(call: Call) -> web.Response:
    done = await actions.unblock(call.db, call.text("host"), render.operator(call))
    notice = f"Unblocked {done.host}: {count(done.feeds, 'feed')} restarted."
    if done.feeds:
        notice += f" {await outlook(call)}"
    elif not done.was_held:
        notice = f"{done.host} was neither blocked nor paused, so there was nothing to lift."
    if done.still_opted_out:
        notice += f" Still opted out, until unblocked by name: {', '.join(done.still_opted_out)}."
    return render.done(call, path_of(done.host), notice, warning=bool(done.still_opted_out))
