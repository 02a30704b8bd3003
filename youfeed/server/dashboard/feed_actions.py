"""What an operator does to a feed: resume, poll, set, move and remove."""

from dataclasses import replace

from aiohttp import web

from youfeed import admin, feeds, metrics, users
from youfeed.admin import actions, moves, options, reports
from youfeed.display import count
from youfeed.errors import ROBOTS, NotFound, UsageError
from youfeed.feeds import Feed, Filter
from youfeed.server import pages
from youfeed.server.context import Call
from youfeed.server.dashboard import render
from youfeed.server.dashboard.feeds import chosen, feed_page
from youfeed.server.routing import Routes
from youfeed.server.tasks import Answer
from youfeed.urls import readings

_WAIT_FOR_A_POLL = 15

routes = Routes()


@routes.add("POST", "/resume")
async def resume(call: Call) -> web.Response:
    if not call.text("feed"):
        return await _resume_many(call)
    feed = await feeds.resolve(call.db, call.text("feed"))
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
    after = await feeds.by_id(call.db, feed.id) or feed
    if after.poll.polls == feed.poll.polls:
        why = outcome.get("detail") or (await reports.show(call.db, str(feed.id)))["explanation"]
        return render.done(call, path, f"{preface} It was not polled. {why}", warning=True)
    if after.poll.health.cause:
        return render.done(call, path, f"{preface} {after.poll.health.reason}", warning=True)
    new = (await feeds.recent_polls(call.db, after.id))[0].new_entries
    return render.done(call, path, f"{preface} Polled: {count(new, 'new entry', 'new entries')}.")


@routes.add("POST", "/feeds/{feed}/set", form_on=feed_page)
async def set_options(call: Call) -> web.Response:
    feed = await _feed(call)

    def changed(name: str, when_empty: str) -> str | None:
        typed = call.text(name)
        return None if typed == call.text(f"former_{name}") else typed or when_empty

    wanted = options.Options(
        interval=changed("interval", "auto"),
        user_agent=changed("user_agent", "default"),
        title=changed("title", ""),
        listed=None if (listed := changed("listed", "")) is None else listed == "yes",
    )
    if wanted == options.Options():
        return render.done(call, f"/feeds/{feed.id}", "Nothing was changed.")
    await options.apply(call.db, call.settings, [feed], wanted, render.operator(call))
    return render.done(call, f"/feeds/{feed.id}", "Its settings are saved.")


@routes.add("GET", "/feeds/{feed}/move", form_on=feed_page)
async def ask_before_moving(call: Call) -> web.Response:
    feed = await _feed(call)
    if not call.text("url"):
        return pages.go_to(f"/feeds/{feed.id}")
    url = readings(call.text("url"))[0]
    there = await feeds.by_url(call.db, url)
    return render.page(
        call,
        "move.html",
        feed=await feeds.summary(call.db, feed.id),
        url=url,
        other=await feeds.summary(call.db, there.id) if there and there.id != feed.id else None,
        warning=await moves.warning_for(call.db, url),
    )


@routes.add("POST", "/feeds/{feed}/move", form_on=feed_page)
async def move(call: Call) -> web.Response:
    name = call.exact("feed")
    moved = await moves.move(call.db, call.app.mover, name, call.text("url"), render.operator(call))
    merged = f", and merged with feed {moved.feed.id}" if moved.was_merged else ""
    notice = f"Moved to {moved.feed.url}{merged}. {moved.warning or ''}"
    return render.done(call, f"/feeds/{moved.feed.id}", notice, warning=bool(moved.warning))


@routes.add("GET", "/feeds/{feed}/remove")
async def ask_before_removing(call: Call) -> web.Response:
    feed = await feeds.summary(call.db, (await _feed(call)).id)
    stored = await admin.count_entries(call.db, feed.id)
    return render.page(
        call, "remove.html", feed=feed, user=call.name("user") or users.ADMIN, stored=stored
    )


@routes.add("POST", "/feeds/{feed}/remove", form_on=feed_page)
async def remove(call: Call) -> web.Response:
    feed, user = await _feed(call), call.name("user") or users.ADMIN
    if not await users.unfollow(call.db, user, feed.id):
        raise NotFound(f"{user} does not follow this feed.")
    left = (await feeds.summary(call.db, feed.id)).followers
    outcome = f"{count(left, 'follower')} left" if left else "it is polled no more"
    return render.done(call, f"/feeds/{feed.id}", f"Removed for {user}: {outcome}.")


async def outlook(call: Call) -> str:
    if await metrics.workers(call.db):
        return "A worker polls what is due within seconds, as each host's rate allows."
    return "No worker is running, so nothing is polled until one starts."


async def _feed(call: Call) -> Feed:
    return await feeds.resolve(call.db, call.exact("feed"))
