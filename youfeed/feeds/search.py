"""Finds a site's feeds, within a fixed budget of requests."""

from collections.abc import Iterable
from dataclasses import replace

from youfeed.db.database import Database
from youfeed.errors import HOLDS, PAUSES, REFUSALS, UNREACHABLE, Cause, FetchError
from youfeed.feeds import candidates, catalogue
from youfeed.feeds.catalogue import note_discovered
from youfeed.feeds.probes import Found, Guessed, Guesses, Probes
from youfeed.fetch.failures import INTERRUPTIONS, REMEMBERED, PastFailure, Remembered
from youfeed.fetch.gate import Gate
from youfeed.fetch.resolver import may_embed
from youfeed.fetch.robots import rules_of
from youfeed.fetch.types import Response, Visit
from youfeed.parsing.links import feed_address
from youfeed.parsing.pages import Link, read_link_header, read_page
from youfeed.settings import Settings
from youfeed.threads import compute
from youfeed.urls import Url, readings, redact

_LINKS_TRIED = 6
_INDEX_PAGES = 2
_REFRESHES = 3
_STANDS_IN_THE_WAY = {*REFUSALS, *INTERRUPTIONS, Cause.DISALLOWED}
SITEMAP_ADVICE = "it has a sitemap, which can be followed instead"


class NoFeedFound(FetchError):
    def __init__(self, cause: Cause, message: str, *, has_searched: bool, is_final: bool) -> None:
        super().__init__(cause, message)
        self.has_searched = has_searched
        # Whether nothing stood in the search's way that may pass.
        self.is_final = is_final
        # What was taken from memory in place of a request.
        self.recalled: list[PastFailure] = []


class Search:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        gate: Gate,
        guesses: Guesses,
        source: str,
        visit: Visit,
    ) -> None:
        self._settings = settings
        self._db = db
        self._gate = gate
        self._guesses = guesses
        self._source = source
        self._starts = [feed_address(url) for url in readings(source)]
        visit.for_url = visit.for_url or str(self._starts[0])
        self._visit = visit
        self._probes = Probes(settings, db, gate, visit)
        self._guesses_left = candidates.MAX_GUESSES
        self._indexes_left = _INDEX_PAGES
        self._refreshes_left = _REFRESHES
        self._icons: dict[Url, str] = {}
        # Others' guesses, if this search went without some of its own for them.
        self._relied_on: Guessed | None = None
        # False when the source was a feed's own address.
        self.has_searched = False

    @property
    def has_asked(self) -> bool:
        return self._visit.has_asked_for_content

    async def run(
        self, remembered: Url | None = None, first_answer: Response | FetchError | None = None
    ) -> list[Found]:
        """The feeds, best first. There is at least one."""
        found = self._probes.found
        if remembered:
            await self._probes.probe(remembered)
        elif first_answer is None and (guess := candidates.by_platform(self._starts[0])):
            self._guesses_left -= 1
            await self._probes.probe(guess)
        is_on_a_platform = bool(found) and not remembered
        if not found:
            await self._search_site(first_answer)
        if not found:
            raise await self._failure()
        if (self.has_searched or is_on_a_platform) and self._starts[0].is_home_page:
            icons = {feed.url.full: self._icon_of(feed) for feed in found.values()}
            await note_discovered(self._db, icons)
        return sorted(found.values(), key=lambda feed: (feed.is_for_comments, feed.is_empty))

    async def _search_site(self, first_answer: Response | FetchError | None) -> None:
        site, page = await self._reach(first_answer)
        if self._probes.found or site is None:
            return
        if site.target != "/" and self._probes.errors()[-1].cause is not Cause.NOT_A_FEED:
            return
        self.has_searched = True
        if page:
            site = await self._look_through(page)
        if self._is_done:
            return
        async with self._guesses.on(site, self._visit) as guessed:
            if home := await self._probes.probe(replace(site, target="/")):
                await self._look_through(home)
            await self._guess(site, guessed)

    async def _reach(
        self, first_answer: Response | FetchError | None
    ) -> tuple[Url | None, Response | None]:
        """The spelling of the source that answers, and its page if it gave one."""
        answering = None
        for url in self._starts:
            failures = len(self._probes.failed)
            page = await self._probes.probe(url, first_answer if url == self._starts[0] else None)
            if page or self._probes.found:
                return (page.url if page else url), page
            cause = next((error.cause for error in self._probes.errors(failures)), None)
            if cause in (*_STANDS_IN_THE_WAY, Cause.NOT_A_FEED):
                return url, None
            if cause is Cause.NOT_FOUND:  # It has no home page, but may have a feed.
                answering = answering or url
        return answering, None

    async def _look_through(self, response: Response, *, is_index: bool = False) -> Url:
        """Try what a page points to. Returns where a browser would come to rest."""
        probes, resting = self._probes, response.url
        found_before, failures = len(probes.found), len(probes.failed)
        page = await compute(
            lambda: read_page(response.body, str(response.url), response.content_type),
            is_heavy=True,
        )
        icon = page.icon_url if self._settings.excerpt_length else None
        if icon and may_embed(icon, self._settings.allow_networks):
            self._icons[response.url] = icon
        header = read_link_header(response.headers.get("link", ""), str(response.url))
        announced = [link for link in (*header, *page.links) if link.announces_a_feed]
        await self._try_links(announced, response.url, is_index=is_index)
        if page.refresh_url and self._refreshes_left and not self._is_done:
            self._refreshes_left -= 1
            for url in response.url.join_all([page.refresh_url]):
                if onward := await probes.probe(url):
                    resting = await self._look_through(onward, is_index=is_index)
        if not self._is_done:
            await self._try_links(page.feed_anchors, response.url, is_index=is_index)
        was_interrupted = any(error.cause in INTERRUPTIONS for error in probes.errors(failures))
        if len(probes.found) == found_before and not was_interrupted:
            chain = [*(url for url, _ in response.redirects), response.url]
            await self._gate.failures.remember(chain, FetchError(Cause.NOT_A_FEED, "", status=200))
        return resting

    async def _try_links(self, links: Iterable[Link], page: Url, *, is_index: bool) -> None:
        urls = self._starts[0].join_all(link.url for link in candidates.best_first(links, page))
        untried = [url for url in urls if feed_address(url) not in self._probes.seen]
        for url in untried[:_LINKS_TRIED]:
            linked = await self._probes.probe(url)
            if linked and not is_index and self._indexes_left and not self._is_done:
                self._indexes_left -= 1
                await self._look_through(linked, is_index=True)

    async def _guess(self, site: Url, guessed: Guessed) -> None:
        probes = self._probes
        for guess in candidates.guesses(site):
            guessed.was_refused |= any(error.cause in REFUSALS for error in probes.errors())
            if self._is_done or not self._guesses_left:
                return
            if not guessed.allows(guess):
                self._relied_on = guessed if guessed.at else None
                continue
            self._guesses_left -= 1
            failures = len(probes.failed)
            await probes.probe(guess)
            for error in probes.errors(failures):
                if error.cause not in (*INTERRUPTIONS, Cause.BUDGET):
                    guessed.note_miss(guess, may_pass=_may_pass(error))

    def _icon_of(self, found: Found) -> str | None:
        told = found.document or (found.known and found.known.description)
        own = [found.url, *found.url.join_all([told.site_url] if told and told.site_url else [])]
        if not catalogue.may_lend_icon(self._starts[0], own):
            return None
        icons = (icon for page, icon in self._icons.items() if catalogue.may_lend_icon(page, own))
        return next(icons, None)

    @property
    def _is_done(self) -> bool:
        if any(error.cause in (Cause.BUDGET, Cause.BUSY) for error in self._probes.errors()):
            return True
        return any(not found.is_for_comments for found in self._probes.found.values())

    async def _failure(self) -> FetchError:
        errors, others = self._probes.errors(), self._relied_on
        if len(errors) == 1 and not self.has_searched:
            return errors[0]
        obstacle = next((error for error in errors if error.cause in _STANDS_IN_THE_WAY), None)
        if obstacle and obstacle.cause in (Cause.BUSY, *HOLDS):
            return obstacle
        if not self.has_searched:
            obstacle = obstacle or next(
                (error for error in errors if error.cause is not Cause.DNS), errors[0]
            )
        # A page that is only remembered does not tell whether its feed's trouble may pass.
        is_hearsay = isinstance(errors[0], Remembered) and errors[0].cause is Cause.NOT_A_FEED
        may_pass = is_hearsay or any(map(_may_pass, errors)) or bool(others and others.may_pass)
        has_sitemap = await names_a_sitemap(self._gate, self._probes.seen)
        failure = NoFeedFound(
            obstacle.cause if obstacle else Cause.NOT_A_FEED,
            self._in_words(obstacle, has_sitemap=has_sitemap),
            has_searched=self.has_searched,
            is_final=self.has_searched and not may_pass,
        )
        failure.recalled = [error.past for error in errors if isinstance(error, Remembered)]
        if others and others.at:
            guesses = PastFailure(Cause.NOT_FOUND, None, others.at, others.at + REMEMBERED)
            failure.recalled.append(guesses)
        if obstacle:
            failure.retry_at, failure.status = obstacle.retry_at, obstacle.status
            failure.origin = obstacle.origin
        return failure.offering_sitemap() if has_sitemap else failure

    def _in_words(self, obstacle: FetchError | None, *, has_sitemap: bool) -> str:
        first = self._probes.failed[0][0]
        tried = [
            f"{url.target if url.origin == first.origin and url != first else url} "
            f"({_in_short(error)})"
            for url, error in self._probes.failed
        ]
        if self._relied_on:
            tried.append("its usual paths (a few minutes ago)")
        parts = [f"No feed found for {redact(self._source)}: tried {', '.join(tried)}"]
        if obstacle and not isinstance(obstacle, Remembered):
            parts.append(obstacle.message.rstrip("."))
        if has_sitemap:
            parts.append(SITEMAP_ADVICE)
        elif not obstacle:
            parts.append("if you know the feed's own address, give that")
        return f"{'; '.join(parts)}."


async def names_a_sitemap(gate: Gate, urls: Iterable[Url]) -> bool:
    """By the robots.txt files that we have."""
    for url in {url.origin: url for url in urls}.values():
        if rules_of((await gate.site_state(url)).robots).sitemaps:
            return True
    return False


def _may_pass(error: FetchError) -> bool:
    passing = (*UNREACHABLE, *PAUSES, Cause.ROBOTS_UNAVAILABLE, Cause.PROTOCOL)
    return error.cause in passing or (error.status or 0) >= 500


def _in_short(error: FetchError) -> str:
    is_http_error = error.status and error.status >= 400
    words = str(error.status) if is_http_error else error.cause.replace("_", " ")
    return f"{words}, remembered" if isinstance(error, Remembered) else words
