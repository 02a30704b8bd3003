"""`add`: from what a person typed to a followed feed, with its entries stored."""

from dataclasses import replace
from functools import partial

from youfeed import feeds, polling
from youfeed.db.database import Connection, Database
from youfeed.errors import Busy, TooMany
from youfeed.feeds import Feed, Mover
from youfeed.feeds.discovery import Discovery
from youfeed.fetch.types import moved_from
from youfeed.formats.types import Kind, Listed
from youfeed.polling.poll import Poller
from youfeed.polling.rules.readings import of_document
from youfeed.polling.sitemaps import Sitemaps
from youfeed.polling.types import Reading
from youfeed.urls import Url, readings
from youfeed.users.erasure import erasably
from youfeed.users.store import subscriptions
from youfeed.users.store.subscriptions import Imported
from youfeed.users.types import ADMIN, Followed


class Following:
    def __init__(
        self,
        db: Database,
        discovery: Discovery,
        sitemaps: Sitemaps,
        poller: Poller,
        mover: Mover,
        lease: float,
    ) -> None:
        self._db = db
        self._discovery = discovery
        self._sitemaps = sitemaps
        self._poller = poller
        self._mover = mover
        self._lease = lease

    async def follow(
        self,
        user: str,
        source: str,
        *,
        sitemap: bool = False,
        fresh: bool = False,
        most: int | None = None,
    ) -> Followed:
        """Lists nothing. `fresh` sets aside what is remembered, and `most` limits subscriptions."""
        if most is not None:
            await self._check_room(user, source, most)
        follow = partial(self._follow, user, source, sitemap=sitemap, fresh=fresh, most=most)
        return await erasably(self._db, user, source, follow)

    async def add(
        self,
        user: str,
        source: str,
        *,
        sitemap: bool = False,
        fresh: bool = False,
        publish: bool = False,
    ) -> Followed:
        """The operator's `follow`, which lists the feed if asked, or of a site added for admin."""
        followed = await self.follow(user, source, sitemap=sitemap, fresh=fresh)
        # A feed at the site's own address was given, not found; unless it is yet to be searched.
        is_found = followed.delay or Url.parse(followed.feed.url).target != "/"
        if not (publish or (user == ADMIN and readings(source)[0].is_home_page and is_found)):
            return followed

        async def list_it(connection: Connection) -> None:
            for feed_id in await feeds.publish(connection, [followed.feed.id], insists=publish):
                await feeds.take_site_icon(connection, feed_id)

        await self._db.transaction(list_it)
        return replace(followed, feed=await self._summary(user, followed.feed.id))

    async def _follow(
        self, user: str, source: str, *, sitemap: bool, fresh: bool, most: int | None
    ) -> Followed:
        async with self._discovery.alone_on(source):
            if sitemap:
                return await self._follow_sitemap(user, source, fresh=fresh)
            visit = self._discovery.visit(fresh=fresh)
            visit.reader = None if user == ADMIN else user
            try:
                async with self._poller.shares.charging(visit):  # Its answer is the first poll.
                    best, others = await self._discovery.find(source, visit, fresh=fresh)
            except Busy as busy:
                return replace(
                    await self._follow_unchecked(user, source, most), delay=busy.obstacle
                )
            if best.known:
                feed_id, new_entries = best.known.id, 0
                is_new = await subscriptions.follow(self._db, user, feed_id, most)
            else:
                assert best.response and best.document
                # First, so that a feed at an old address is renamed, and not merged into a new one.
                await self._mover.point_at(best.url, best.old_urls)
                reading = of_document(best.response, best.document)
                feed_id, is_new, new_entries = await self._adopt(
                    user, best.url, Kind.FEED, reading, most
                )
            await self._mover.point_at(best.url, best.old_urls)
            return Followed(await self._summary(user, feed_id), is_new, new_entries, others)

    async def _check_room(self, user: str, source: str, most: int) -> None:
        """Before any request, or a user at the limit could have one sent at every attempt."""
        followed = await subscriptions.followed_ids(self._db, user)
        if len(followed) >= most:
            feed = await feeds.by_url(self._db, readings(source)[0])
            if not feed or feed.id not in followed:
                raise TooMany(most)

    async def _follow_unchecked(self, user: str, source: str, most: int | None) -> Followed:
        """A long Crawl-delay is no reason to refuse: the first poll will wait for its turn."""
        wanted = [Imported(readings(source)[0], Listed(source), self._db.now())]
        [feed_id], _, added = await self._db.transaction(
            partial(subscriptions.subscribe, user=user, wanted=wanted, most=most)
        )
        return Followed(await self._summary(user, feed_id), bool(added))

    async def _follow_sitemap(self, user: str, source: str, *, fresh: bool) -> Followed:
        found = await self._sitemaps.find(source, self._discovery.visit(fresh=fresh))
        if isinstance(found, Feed):
            is_new = await subscriptions.follow(self._db, user, found.id)
            return Followed(await self._summary(user, found.id), is_new)
        url, first = found
        await self._mover.point_at(url, moved_from(first.response.redirects))
        feed_id, is_new, new_entries = await self._adopt(user, url, Kind.SITEMAP, first, None)
        await self._mover.point_at(url, moved_from(first.response.redirects))
        return Followed(await self._summary(user, feed_id), is_new, new_entries)

    async def _adopt(
        self, user: str, url: Url, kind: Kind, reading: Reading, most: int | None
    ) -> tuple[int, bool, int]:
        """Follow what has just been fetched, and store that same response as its poll.

        Returns the feed, whether the subscription is new, and the number of new entries.
        """
        wanted = [Imported(url, Listed("", kind=kind), self._db.now())]

        # Together, so that no worker can claim the feed in between and fetch it a second time.
        async def subscribe_and_claim(connection: Connection) -> tuple[int, int, Feed | None]:
            [feed_id], _, added = await subscriptions.subscribe(connection, user, wanted, most)
            return (
                feed_id,
                added,
                await polling.claim_fetched(connection, feed_id, kind, self._lease),
            )

        feed_id, added, claimed = await self._db.transaction(subscribe_and_claim)
        new_entries = (await self._poller.poll(claimed, answer=reading)).new if claimed else 0
        return feed_id, bool(added), new_entries

    async def _summary(self, user: str, feed_id: int) -> feeds.Summary:
        found = await feeds.summary(self._db, feed_id)
        return (await subscriptions.named(self._db, user, [found]))[0]
