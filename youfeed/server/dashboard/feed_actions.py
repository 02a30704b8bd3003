"""What an operator does to a feed: resume, poll, set, move and remove."""

from dataclasses import replace

from aiohttp import web

from youfeed import admin, feeds, metrics, users
from youfeed.admin import actions, moves, options, reports
from youfeed.display import count
from youfeed.errors import ROBOTS, NotFound, UsageError
from youfeed.feeds import Feed, Filter
from youfeed.server import pages
from youfeed.server.dashboard.feeds import chosen, feed_page
from youfeed.server.dashboard.view import Routes, View
from youfeed.server.services import MOVER, POLL_FEED
from youfeed.server.tasks import TASKS, Answer
from youfeed.urls import readings

_WAIT_FOR_A_POLL = 15

routes = Routes()


@routes.post("/resume")
async def resume(view: View) -> web.Response:
    if not view.value("feed"):
        return await _resume_many(view)
    feed = await feeds.resolve(view.db, view.value("feed"))
    path, cause = f"/feeds/{feed.id}", feed.poll.health.cause
    [after] = await actions.resume(view.db, Filter(ids=[feed.id]), view.operator)
    if after.cause or not after.followers:
        return view.done(path, f"It cannot be resumed yet. {after.reason}", warning=True)
    if not cause:
        return view.done(path, "It was not stopped, so there was nothing to resume.")
    if cause in ROBOTS:
        return await _poll(view, feed, "Resumed, with robots.txt to be read again.")
    return view.done(path, f"Resumed. {await outlook(view)}")


async def _resume_many(view: View) -> web.Response:
    if (which := chosen(view)) == Filter():
        raise UsageError("Choose the feeds to resume, by a state, a cause or a host.")
    after = await actions.resume(view.db, replace(which, troubled=True), view.operator)
    held = [feed for feed in after if feed.cause]
    notice = f"Resumed {count(len(after) - len(held), 'feed')}."
    if len(after) > len(held):
        notice += f" {await outlook(view)}"
    if held:
        notice += f" Still held with their hosts: {count(len(held), 'feed')}. {held[0].reason}"
    return view.done("/hosts" if held else "/attention", notice, warning=bool(held))


@routes.post("/feeds/{feed}/poll")
async def poll(view: View) -> web.Response:
    return await _poll(view, await _feed(view), "")


async def _poll(view: View, feed: Feed, preface: str) -> web.Response:
    async def work() -> Answer:
        result = await view.app[POLL_FEED](feed.id)
        return 200, {"new": result.new} if result else {}

    path = f"/feeds/{feed.id}"
    if not (answer := await view.app[TASKS].within(_WAIT_FOR_A_POLL, feed.url, work)):
        return view.done(path, f"{preface} The poll is still under way: look again shortly.")
    _, outcome = answer
    after = await feeds.by_id(view.db, feed.id) or feed
    if after.poll.polls == feed.poll.polls:
        why = outcome.get("detail") or (await reports.show(view.db, str(feed.id)))["explanation"]
        return view.done(path, f"{preface} It was not polled. {why}", warning=True)
    if after.poll.health.cause:
        return view.done(path, f"{preface} {after.poll.health.reason}", warning=True)
    new = (await feeds.recent_polls(view.db, after.id))[0].new_entries
    return view.done(path, f"{preface} Polled: {count(new, 'new entry', 'new entries')}.")


@routes.post("/feeds/{feed}/set", form_on=feed_page)
async def set_options(view: View) -> web.Response:
    feed = await _feed(view)

    def changed(name: str, when_empty: str) -> str | None:
        typed = view.value(name).strip()
        return None if typed == view.value(f"former_{name}") else typed or when_empty

    wanted = options.Options(
        interval=changed("interval", "auto"),
        user_agent=changed("user_agent", "default"),
        title=changed("title", ""),
        listed=None if (listed := changed("listed", "")) is None else listed == "yes",
    )
    if wanted == options.Options():
        return view.done(f"/feeds/{feed.id}", "Nothing was changed.")
    await options.apply(view.db, view.settings, [feed], wanted, view.operator)
    return view.done(f"/feeds/{feed.id}", "Its settings are saved.")


@routes.get("/feeds/{feed}/move", form_on=feed_page)
async def ask_before_moving(view: View) -> web.Response:
    feed = await _feed(view)
    if not view.value("url"):
        return pages.go_to(f"/feeds/{feed.id}")
    url = readings(view.value("url"))[0]
    there = await feeds.by_url(view.db, url)
    return view.page(
        "move.html",
        feed=await feeds.summary(view.db, feed.id),
        url=url,
        other=await feeds.summary(view.db, there.id) if there and there.id != feed.id else None,
        warning=await moves.warning_for(view.db, url),
    )


@routes.post("/feeds/{feed}/move", form_on=feed_page)
async def move(view: View) -> web.Response:
    name = view.request.match_info["feed"]
    moved = await moves.move(view.db, view.app[MOVER], name, view.value("url"), view.operator)
    merged = f", and merged with feed {moved.feed.id}" if moved.was_merged else ""
    notice = f"Moved to {moved.feed.url}{merged}. {moved.warning or ''}"
    return view.done(f"/feeds/{moved.feed.id}", notice, warning=bool(moved.warning))


@routes.get("/feeds/{feed}/remove")
async def ask_before_removing(view: View) -> web.Response:
    feed = await feeds.summary(view.db, (await _feed(view)).id)
    stored = await admin.count_entries(view.db, feed.id)
    return view.page(
        "remove.html", feed=feed, user=view.value("user") or users.ADMIN, stored=stored
    )


@routes.post("/feeds/{feed}/remove", form_on=feed_page)
async def remove(view: View) -> web.Response:
    feed, user = await _feed(view), view.value("user") or users.ADMIN
    if not await users.unfollow(view.db, user, feed.id):
        raise NotFound(f"{user} does not follow this feed.")
    left = (await feeds.summary(view.db, feed.id)).followers
    outcome = f"{count(left, 'follower')} left" if left else "it is polled no more"
    return view.done(f"/feeds/{feed.id}", f"Removed for {user}: {outcome}.")


async def outlook(view: View) -> str:
    if await metrics.workers(view.db):
        return "A worker polls what is due within seconds, as each host's rate allows."
    return "No worker is running, so nothing is polled until one starts."


async def _feed(view: View) -> Feed:
    return await feeds.resolve(view.db, view.request.match_info["feed"])
