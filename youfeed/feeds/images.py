"""Looks for a picture in the head of an entry's page, after the entry is stored and served."""

import re
from datetime import datetime
from functools import partial

from youfeed import log
from youfeed.db.database import Database
from youfeed.entries import storing, wishes
from youfeed.errors import HOLDS, REFUSALS, BadUrl, Cause, DatabaseUnavailable, FetchError
from youfeed.feeds import holds, records
from youfeed.feeds.outcomes import IMAGE_AGE
from youfeed.feeds.types import Feed
from youfeed.fetch import hosts
from youfeed.fetch.gate import Gate
from youfeed.fetch.resolver import may_embed
from youfeed.fetch.types import Purpose, Request, Visit
from youfeed.parsing.pages import read_page
from youfeed.parsing.signals import Limits
from youfeed.settings import Settings
from youfeed.threads import Tasks
from youfeed.urls import Url

_AT_ONCE = 16
# A feed that finds the queue full is considered again at its next poll.
_MOST_WAITING = 10_000
_PATIENCE = 10
_HEAD_BYTES = 512 * 1024
_END_OF_HEAD = re.compile(rb"</head\s*>|<body[\s>]", re.IGNORECASE)
_MAY_PASS = {*HOLDS, Cause.BUSY, Cause.BUDGET, Cause.ROBOTS_UNAVAILABLE}

_NEXT_WANTED = """
    SELECT id, url FROM entries
    WHERE feed_id = $1 AND published_at > $2
      AND image_url IS NULL AND url IS NOT NULL AND NOT image_looked_up AND audience IS NULL
      AND (SELECT state = 'active' FROM feed_states WHERE id = $1)
    ORDER BY published_at DESC, id DESC LIMIT 1
"""
_NONE_LEFT = "UPDATE poll_states SET images_until = NULL WHERE feed_id = $1 AND images_until = $2"
# It changes a row for only one process, which then looks the entry up.
_MARK = "UPDATE entries SET image_looked_up = $2 WHERE id = $1 AND image_looked_up <> $2"


class ImageLookups:
    def __init__(self, settings: Settings, db: Database, gate: Gate) -> None:
        self._db = db
        self._gate = gate
        self._token = settings.robots_token
        self._allowed = settings.allow_networks
        self._a_poll = settings.image_lookups if settings.excerpt_length else 0
        self._waiting: dict[int, datetime] = {}
        self._workers = Tasks()

    def consider(self, feed_id: int, wanted_until: datetime | None) -> None:
        if self._a_poll and wanted_until and len(self._waiting) < _MOST_WAITING:
            self._waiting[feed_id] = wanted_until
            if len(self._workers) < _AT_ONCE:
                self._workers.start(self._work())

    async def finish(self) -> None:
        await self._workers.wait()

    async def stop(self) -> None:
        self._waiting.clear()
        await self._workers.stop()

    async def _work(self) -> None:
        while self._waiting:
            feed_id = next(iter(self._waiting))
            try:
                await self._look_up_for(feed_id, self._waiting.pop(feed_id))
            except DatabaseUnavailable:
                continue
            except Exception:
                log.bug("image_lookup_crashed", feed=feed_id)

    async def _look_up_for(self, feed_id: int, wanted_until: datetime) -> None:
        db = self._db.by_key
        feed = await records.by_id(self._db, feed_id)
        if not feed or not Limits.of(feed.signals).pictures:
            return
        for _ in range(self._a_poll):
            # Asked anew each time, as the feed may have been refused or unfollowed meanwhile.
            if not (entry := await db.row(_NEXT_WANTED, feed_id, self._db.now() - IMAGE_AGE)):
                await db.execute(_NONE_LEFT, feed_id, wanted_until)
                return
            is_ours = await db.execute(_MARK, entry["id"], True)
            if is_ours and not await self._look_up(feed, entry["id"], entry["url"]):
                await db.execute(_MARK, entry["id"], False)
                return

    async def _look_up(self, feed: Feed, entry_id: int, link: str) -> bool:
        """Returns false if nothing could be sent now, but may be at a later poll."""
        counted: list[str] = []
        visit = Visit(
            patience=_PATIENCE,
            in_background=True,
            before_hop=partial(self._count, feed, counted),
            for_url=str(Url.parse(feed.url)),
        )
        image_url, cause = None, None
        try:
            request = Request(
                Url.parse(link), Purpose.IMAGE, first_bytes=_HEAD_BYTES, stop_at=_END_OF_HEAD
            )
            page = (await self._gate.fetch(request, visit)).checked()
            head = read_page(page.body, str(page.url), page.content_type)
            if Limits.of(head.signals(page.robots_tags, self._token)).pictures:
                named = head.image_url
                image_url = named if named and may_embed(named, self._allowed) else None
        except BadUrl:
            return True
        except FetchError as error:
            cause = error.cause
        if image_url:
            await storing.add_image(self._db, entry_id, image_url)
            if not await self._may_have_picture(feed, link):  # By a wish made meanwhile.
                await wishes.withdraw(self._db, [entry_id], Limits(pictures=False))
        sent = visit.sent.count(Purpose.IMAGE)
        for host in counted[sent:]:
            await hosts.update_host(self._db, host, hosts.without_image_lookup)
        if not sent:
            return cause not in _MAY_PASS
        decide = partial(
            hosts.after_image_lookup,
            now=self._db.now(),
            found=image_url is not None,
            refused=cause in REFUSALS,
        )
        await hosts.update_host(self._db, counted[sent - 1], decide)
        return True

    async def _may_have_picture(self, feed: Feed, link: str) -> bool:
        rules = await wishes.rules_for(self._db.by_key, [(feed.id, link)])
        return rules.limits(feed.id, link).pictures

    async def _count(self, feed: Feed, counted: list[str], url: Url) -> None:
        if not await self._may_have_picture(feed, str(url)):
            raise FetchError(Cause.DISALLOWED, f"{url.host} wants no picture taken.")
        # A reader can write any link, and so spend or end the look-ups of other people's feeds.
        site, reader = hosts.registered_domain(url.host), feed.reader
        is_abroad = reader and site != hosts.registered_domain(Url.parse(feed.url).host)
        if is_abroad and await holds.others_work_on(self._db, site, reader):
            raise FetchError(Cause.DISALLOWED, f"The look-ups at {site} are for its own feeds.")

        def count(host: hosts.HostRecord) -> hosts.Decision:
            if counted := hosts.with_image_lookup(host, self._db.now()):
                return counted, None
            raise FetchError(Cause.BUDGET, f"{url.host} gets no image look-up now.")

        await hosts.update_host(self._db, url.host, count)
        counted.append(url.host)
