"""Finds the successor of a feed that is dead or frozen, among the feeds of its own site."""

import re
from collections.abc import Sequence
from dataclasses import replace

from youfeed import log
from youfeed.db.connector import Connection
from youfeed.db.database import Database, under_host
from youfeed.feeds import holds, records
from youfeed.feeds.candidates import has_refused_us
from youfeed.feeds.moves import Mover
from youfeed.feeds.search import Found
from youfeed.feeds.sites import site_of
from youfeed.feeds.types import AILMENTS, Feed, WarningCode
from youfeed.fetch.hosts import registered_domain
from youfeed.parsing.types import Kind
from youfeed.stories import progress
from youfeed.urls import Url, looks_secret
from youfeed.words import STOP_WORDS, search_words

# So many of a site's ailing feeds are looked at when a reader adds it, the most followed first.
_MOST_AT_ONCE = 20
_FEED_HOST = re.compile(r"(?:feeds?\d?|feedproxy|rss|xml)\.")
_SEPARATOR = re.compile(r" [-–—|»>/·] |: ")
_AFTER_SECTION = re.compile(
    r"/(?:categor\w+|tags?|authors?|autore|sezion\w|argoment\w|topics?)/(.*)"
)
_SECTIONS = frozenset(
    """
    sport calcio cronaca politica economia finanza esteri mondo cultura spettacoli tecnologia
    scienza salute motori viaggi video podcast opinioni world politics business culture
    """.split()
)
_SAY_NOTHING = STOP_WORDS | frozenset(
    """
    feed feeds rss rss2 atom xml json php index default www sito site home homepage page prima
    pagina primo piano top news notizie ultime tutte articoli posts latest main old new
    vecchio nuovo
    """.split()
)


def home_of(address: str, site_url: str | None) -> Url:
    """The page that would announce a feed: the one that it names, if that is on its own site."""
    url = replace(Url.parse(address), userinfo="")
    domain = registered_domain(url.host)
    serves_only_feeds = url.host != domain and _FEED_HOST.match(url.host)
    for page in url.join_all([site_url] if site_url else []):
        if page.path == url.path or looks_secret(page):
            break
        if page.host == url.host:
            return replace(url, target=page.target)
        if serves_only_feeds or registered_domain(page.host) == domain:
            return page
    return replace(url, host=domain if serves_only_feeds else url.host, target="/")


async def obstacle(db: Database, feed: Feed) -> str | None:
    """Why the feed is not to be repaired, if it is not."""
    health, vitals, url = feed.poll.health, feed.poll.vitals, Url.parse(feed.url)
    if looks_secret(url):
        return "Its URL holds a secret, so no public feed can stand in for it."
    if has_refused_us(feed) or await holds.held_hosts(db, url.host):
        return "It has refused us or is blocked, and we look for no way around that."
    if vitals.changed_hands_at:
        return "It has changed hands, so its site's pages are not to be believed."
    if not (health.cause or vitals.has(*AILMENTS)):
        return "It is working."
    return None


def successor(feed: Feed, home: Url, found: Sequence[Found]) -> Found | None:
    """A section is no successor of the whole paper, nor the other way round."""
    url, title = Url.parse(feed.url), feed.description.title or ""
    # A title such as "Giornale - Sport" names a section, whatever the address is.
    subject = _subject(url, title) | (_words(title, url) if _SEPARATOR.search(title) else set())
    fitting = [
        one
        for one in found
        if one.is_announced
        and one.is_live
        and not (one.known and one.known.poll.health.cause)
        and not (one.is_for_comments or one.is_empty or looks_secret(one.url))
        and one.url != url
        and registered_domain(one.url.host) == registered_domain(home.host)
        and subject <= _words(f"{one.url.target} {one.title}", url)
        and _subject(one.url, one.title or "") <= _words(f"{url.target} {title}", url)
    ]
    fitting.sort(key=lambda one: one.title != title)
    return fitting[0] if fitting and feed.kind is Kind.FEED else None


async def repair_site(db: Database, mover: Mover, typed: Url, best: Found) -> None:
    """Somebody is adding a site, whose own pages have announced `best`.

    Only the page that an ailing feed belongs to counts, as any other may be a stranger's.
    """
    if not best.is_announced:
        return
    ids = await db.value(
        f"""
        SELECT ARRAY(
            SELECT id FROM feeds JOIN poll_states ON feed_id = id
            WHERE {under_host("host", "$1")} AND cardinality(warnings) > 0 AND warnings && $2
            ORDER BY listed DESC, followers DESC, id LIMIT {_MOST_AT_ONCE}
        )
        """,
        registered_domain(typed.host),
        [WarningCode.MOVED, WarningCode.FROZEN],
    )
    for feed in await records.by_ids(db, ids):
        home = home_of(feed.url, feed.description.site_url)
        is_its_page = len({(site_of(url), url.target.rstrip("/")) for url in (home, typed)}) == 1
        if is_its_page and successor(feed, home, [best]) and not await obstacle(db, feed):
            moved = await mover.follow_redirect(feed.id, feed.url, best.url, is_repair=True)
            log.info("feed_repaired", feed=feed.id, now_feed=moved)


async def accept(db: Database, feed_id: int) -> bool:
    """Take a feed that has changed hands as it is now. False if it has not."""

    async def apply(connection: Connection) -> bool:
        present = await records.lock_one(connection, feed_id)
        [feed] = await records.by_ids(connection, [present])
        if not feed.poll.vitals.changed_hands_at:
            return False
        renamed = replace(feed.description, title=feed.poll.vitals.new_title)
        await records.describe(connection, [records.Described(present, renamed, feed.source)])
        await connection.execute(
            f"""
            UPDATE poll_states SET {records.REVISE}, changed_hands_at = NULL, new_title = NULL,
                warnings = array_remove(warnings, $2), body_hash = NULL WHERE feed_id = $1
            """,
            present,
            WarningCode.CHANGED_HANDS,
        )
        await progress.regroup(connection, [present])
        return True

    return await db.transaction(apply)


def _subject(url: Url, title: str) -> set[str]:
    """The words of a feed's address that name a section."""
    section = _AFTER_SECTION.search(url.path)
    named = _words(f"{title} {section[1] if section else ''}", url)
    return _words(url.target, url) & (named | _SECTIONS)


def _words(text: str, site: Url) -> set[str]:
    return {word for word in search_words(text) if word not in site.host} - _SAY_NOTHING
