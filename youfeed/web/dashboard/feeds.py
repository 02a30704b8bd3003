"""The list of feeds, one feed's page, and what an operator does to a feed."""

from dataclasses import replace

from aiohttp import web

from youfeed.admin import actions, overviews, record, reports
from youfeed.db import counters
from youfeed.db.paging import Paged, Window
from youfeed.display import count, parse_duration
from youfeed.errors import ROBOTS, Cause, NotFound, UsageError
from youfeed.feeds import holds, listing, records
from youfeed.feeds.listing import Filter, Order
from youfeed.feeds.types import Feed, State, Summary
from youfeed.reading import subscriptions, timelines, types
from youfeed.urls import Url, parse_host, readings
from youfeed.web import pages
from youfeed.web.dashboard import render
from youfeed.web.dashboard.render import ROWS
from youfeed.web.routing import Call, Routes
from youfeed.web.tasks import Answer

# The part of a long list that a page shows beside a link to all of it.
GLIMPSE = Window(limit=8)
_TROUBLED = "troubled"

routes = Routes()


@routes.add("GET", "/feeds")
async def feed_list(call: Call) -> web.Response:
    order = next((order for order in Order if order == call.text("order")), Order.OLDEST)
    which = chosen(call)
    return render.page(
        call,
        "feeds.html",
        feeds=await browse(
            call, which, order, ROWS, render.window(call).offset, call.number("after")
        ),
        can_resume=which.is_for_trouble,
        states=[_TROUBLED, *State],
        causes=sorted(Cause),
    )


@routes.add("GET", "/feeds/{feed}")
async def feed_page(call: Call) -> web.Response:
    db = call.db
    report = await reports.show(db, call.exact("feed"))
    feed_id, host = report["id"], Url.parse(report["url"]).host
    latest, _ = await timelines.timeline(db, types.Query(feed_id=feed_id), GLIMPSE.limit or ROWS)
    return render.page(
        call,
        "feed.html",
        feed=report,
        host=host,
        holds=await holds.held_hosts(db, host),
        entries=latest,
        stored=await overviews.count_entries(db, feed_id),
        followers=await overviews.browse_users(db, GLIMPSE, feed_id),
        record=await record.browse_record(db, GLIMPSE, host, feed_id),
    )


async def source_of(call: Call) -> str:
    """A known feed goes by its id, so that its page need not hold its token or password."""
    name = call.text("feed")
    return (await records.resolve(call.db, name)).url if name else call.text("url")


def chosen(call: Call) -> Filter:
    """The feeds that a list shows, and that its one action then takes."""
    state, host = call.text("state"), call.text("host")
    try:
        stale = parse_duration(call.text("stale")) if call.text("stale") else None
    except ValueError as error:
        raise UsageError(f"The time without a successful poll is not valid: {error}.") from None
    return Filter(
        state=state if state in list(State) else None,
        troubled=state == _TROUBLED,
        cause=call.text("cause") or None,
        host=parse_host(host) if host else None,
        exact_host=call.text("on") or None,
        follower=call.name("user") or None,
        listed={"yes": True, "no": False}.get(call.text("listed")),
        suggested=call.text("listed") == "suggested",
        stale=stale,
        search=call.text("q") or None,
    )


async def browse(
    call: Call, which: Filter, order: Order, limit: int, offset: int = 0, after: int = 0
) -> Paged[Summary]:
    found = await listing.browse(call.db, which, order, limit, offset, after)
    return replace(found, rows=await subscriptions.named(call.db, None, found.rows))


_WAIT_FOR_A_POLL = 15


@routes.add("POST", "/resume")
async def resume(call: Call) -> web.Response:
    if not call.text("feed"):
        return await _resume_many(call)
    feed = await records.resolve(call.db, call.text("feed"))
    path, cause = f"/feeds/{feed.id}", feed.poll.health.cause
    [after] = await actions.resume(call.db, Filter(ids=[feed.id]), render.operator(call))
    if after.cause or not after.followers:
        return render.done(call, path, f"It cannot be resumed yet. {after.reason}", warning=True)
    if not cause:
        return render.done(call, path, "It was not stopped, so there was nothing to resume.")
    if cause in ROBOTS:
        return await _poll(call, feed, "Resumed, with robots.txt to be read again.")
    return render.done(call, path, f"Resumed. {await outlook(call)}")


async def _resume_many(call: Call) -> web.Response:
    if (which := chosen(call)) == Filter():
        raise UsageError("Choose the feeds to resume, by a state, a cause or a host.")
    after = await actions.resume(call.db, replace(which, troubled=True), render.operator(call))
    held = [feed for feed in after if feed.cause]
    notice = f"Resumed {count(len(after) - len(held), 'feed')}."
    if len(after) > len(held):
        notice += f" {await outlook(call)}"
    if held:
        notice += f" Still held with their hosts: {count(len(held), 'feed')}. {held[0].reason}"
    return render.done(call, "/hosts" if held else "/attention", notice, warning=bool(held))


@routes.add("POST", "/feeds/{feed}/poll")
async def poll(call: Call) -> web.Response:
    return await _poll(call, await _feed(call), "")


async def _poll(call: Call, feed: Feed, preface: str) -> web.Response:
    async def work() -> Answer:
        result = await call.app.poll_feed(feed.id)
        return 200, {"new": result.new} if result else {}

    path = f"/feeds/{feed.id}"
    if not (answer := await call.server.tasks.within(_WAIT_FOR_A_POLL, feed.url, work)):
        return render.done(
            call, path, f"{preface} The poll is still under way: look again shortly."
        )
    _, outcome = answer
    after = await records.by_id(call.db, feed.id) or feed
    if after.poll.polls == feed.poll.polls:
        why = outcome.get("detail") or (await reports.show(call.db, str(feed.id)))["explanation"]
        return render.done(call, path, f"{preface} It was not polled. {why}", warning=True)
    if after.poll.health.cause:
        return render.done(call, path, f"{preface} {after.poll.health.reason}", warning=True)
    new = (await listing.recent_polls(call.db, after.id))[0].new_entries
    return render.done(call, path, f"{preface} Polled: {count(new, 'new entry', 'new entries')}.")


@routes.add("POST", "/feeds/{feed}/set", form_on=feed_page)
async def set_options(call: Call) -> web.Response:
    feed = await _feed(call)

    def changed(name: str, when_empty: str) -> str | None:
        typed = call.text(name)
        return None if typed == call.text(f"former_{name}") else typed or when_empty

    wanted = actions.FeedOptions(
        interval=changed("interval", "auto"),
        user_agent=changed("user_agent", "default"),
        title=changed("title", ""),
        listed=None if (listed := changed("listed", "")) is None else listed == "yes",
    )
    if wanted == actions.FeedOptions():
        return render.done(call, f"/feeds/{feed.id}", "Nothing was changed.")
    await actions.set_options(call.db, call.settings, [feed], wanted, render.operator(call))
    return render.done(call, f"/feeds/{feed.id}", "Its settings are saved.")


@routes.add("GET", "/feeds/{feed}/move", form_on=feed_page)
async def ask_before_moving(call: Call) -> web.Response:
    feed = await _feed(call)
    if not call.text("url"):
        return pages.go_to(f"/feeds/{feed.id}")
    url = readings(call.text("url"))[0]
    there = await records.by_url(call.db, url)
    return render.page(
        call,
        "move.html",
        feed=await listing.summary(call.db, feed.id),
        url=url,
        other=await listing.summary(call.db, there.id) if there and there.id != feed.id else None,
        warning=await actions.warning_for_move(call.db, url),
    )


@routes.add("POST", "/feeds/{feed}/move", form_on=feed_page)
async def move(call: Call) -> web.Response:
    name = call.exact("feed")
    moved = await actions.move(
        call.db, call.app.mover, name, call.text("url"), render.operator(call)
    )
    merged = f", and merged with feed {moved.feed.id}" if moved.was_merged else ""
    notice = f"Moved to {moved.feed.url}{merged}. {moved.warning or ''}"
    return render.done(call, f"/feeds/{moved.feed.id}", notice, warning=bool(moved.warning))


@routes.add("GET", "/feeds/{feed}/remove")
async def ask_before_removing(call: Call) -> web.Response:
    feed = await listing.summary(call.db, (await _feed(call)).id)
    stored = await overviews.count_entries(call.db, feed.id)
    return render.page(
        call, "remove.html", feed=feed, user=call.name("user") or types.ADMIN, stored=stored
    )


@routes.add("POST", "/feeds/{feed}/remove", form_on=feed_page)
async def remove(call: Call) -> web.Response:
    feed, user = await _feed(call), call.name("user") or types.ADMIN
    if not await subscriptions.unfollow(call.db, user, feed.id):
        raise NotFound(f"{user} does not follow this feed.")
    left = (await listing.summary(call.db, feed.id)).followers
    outcome = f"{count(left, 'follower')} left" if left else "it is polled no more"
    return render.done(call, f"/feeds/{feed.id}", f"Removed for {user}: {outcome}.")


async def outlook(call: Call) -> str:
    if await counters.workers(call.db):
        return "A worker polls what is due within seconds, as each host's rate allows."
    return "No worker is running, so nothing is polled until one starts."


async def _feed(call: Call) -> Feed:
    return await records.resolve(call.db, call.exact("feed"))
