"""Finds a site's feeds, within a fixed budget of requests and with no address fetched twice."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from youfeed.db.database import Database
from youfeed.errors import HOLDS, PAUSES, REFUSALS, UNREACHABLE, Cause, FetchError
from youfeed.feeds.parsing import parse
from youfeed.feeds.rules import candidates, privacy
from youfeed.feeds.store.catalogue import note_discovered
from youfeed.feeds.store.rows import by_url
from youfeed.feeds.types import Feed
from youfeed.fetch.gate import Gate
from youfeed.fetch.robots_cache import rules_of
from youfeed.fetch.types import Purpose, Request, Response, moved_from
from youfeed.fetch.visit import Visit
from youfeed.formats.feeds.document import Document
from youfeed.formats.pages import Link, Page, read_link_header, read_page
from youfeed.settings import Settings
from youfeed.threads import compute
from youfeed.urls import Url, readings, redact

_LINKS_TRIED = 6
_INDEX_PAGES = 2
_STANDS_IN_THE_WAY = {*REFUSALS, *PAUSES, *HOLDS, Cause.DISALLOWED, Cause.BUSY}


@dataclass(frozen=True)
class Found:
    url: Url
    title: str | None
    # Either it has just been fetched, or it is a feed that we have and need not or must not fetch.
    response: Response | None = None
    document: Document | None = None
    known: Feed | None = None
    old_urls: tuple[Url, ...] = ()

    @property
    def is_for_comments(self) -> bool:
        return candidates.is_for_comments(str(self.url), self.title)

    @property
    def is_empty(self) -> bool:
        return self.document is not None and not self.document.raw.items


class NoFeedFound(FetchError):
    def __init__(
        self, cause: Cause, message: str, *, has_searched: bool = True, is_final: bool = True
    ) -> None:
        super().__init__(cause, message)
        self.has_searched = has_searched
        # Whether nothing stood in the search's way that may pass.
        self.is_final = is_final


class _Skip(Exception):
    """Stops a hop to an address that has been fetched already, or that is a known feed's."""


class Search:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        gate: Gate,
        source: str,
        visit: Visit,
        first_answer: Response | FetchError | None = None,
    ) -> None:
        self._settings = settings
        self._db = db
        self._gate = gate
        self._source = source
        self._starts = readings(source)
        self._visit = replace(visit, before_hop=self._before_hop, share=None)
        self._first_answer = first_answer
        self._seen: set[Url] = set()
        self._found: dict[Url, Found] = {}
        self._tried: list[tuple[Url, FetchError]] = []
        self._guesses_left = candidates.MAX_GUESSES
        self._indexes_left = _INDEX_PAGES
        self._icons: dict[Url, str] = {}
        # False when the source was a feed's own address, which is nothing worth remembering.
        self.has_searched = False

    async def run(self, remembered: Url | None = None) -> list[Found]:
        """The feeds, best first. There is at least one."""
        start = self._starts[0]
        if remembered:
            await self._probe(remembered)
        elif self._first_answer is None and (guess := candidates.by_platform(start)):
            self._guesses_left -= 1
            await self._probe(guess)
        is_on_a_platform = bool(self._found) and not remembered
        if not self._found:
            await self._search_site()
        if not self._found:
            raise await self._failure()
        if (self.has_searched or is_on_a_platform) and privacy.is_public_page(start):
            icons = {found.url.full: self._icon_of(found) for found in self._found.values()}
            await note_discovered(self._db, icons)
        return sorted(self._found.values(), key=lambda f: (f.is_for_comments, f.is_empty))

    async def _search_site(self) -> None:
        site, page = await self._reach()
        if self._found or site is None or (page is None and site.target != "/"):
            return
        self.has_searched = True
        if page:
            await self._follow_links(page)
        root = replace(site, target="/")
        if not self._is_done and (home := await self._probe(root)):
            await self._follow_links(home)
        for guess in candidates.guesses(site):
            was_refused = any(error.cause in REFUSALS for _, error in self._tried)
            if self._is_done or was_refused or not self._guesses_left:
                break
            self._guesses_left -= 1
            await self._probe(guess)

    async def _reach(self) -> tuple[Url | None, Response | None]:
        """The spelling of the source that answers, and its page if it gave one."""
        answering = None
        for url in self._starts:
            failures = len(self._tried)
            is_first = url == self._starts[0]
            page = await self._probe(url, self._first_answer if is_first else None)
            if page or self._found:
                return (page.url if page else url), page
            cause = self._tried[-1][1].cause if len(self._tried) > failures else None
            if cause in _STANDS_IN_THE_WAY:
                return url, None
            if cause is Cause.NOT_FOUND:  # It has no home page, but may have a feed.
                answering = answering or url
        return answering, None

    async def _follow_links(self, response: Response, *, is_index: bool = False) -> None:
        page = await self._read_page(response)
        if page.icon_url and self._settings.excerpt_length:
            self._icons[response.url] = page.icon_url
        header = read_link_header(response.headers.get("link", ""), str(response.url))
        announced = [link for link in (*header, *page.links) if link.announces_a_feed]
        for links in (announced, page.feed_anchors):
            for url in self._untried(candidates.best_first(links, response.url)):
                linked = await self._probe(url)
                if linked and not is_index and self._indexes_left and not self._is_done:
                    self._indexes_left -= 1
                    await self._follow_links(linked, is_index=True)
            if self._is_done:
                return

    async def _probe(
        self, url: Url, answer: Response | FetchError | None = None
    ) -> Response | None:
        """Note what is at `url`. Returns the response if it is something other than a feed."""
        response = None
        try:
            if isinstance(answer, FetchError):
                self._seen.add(url)
                raise answer
            response = answer or await self._gate.fetch(
                Request(url, Purpose.DISCOVERY), self._visit
            )
            self._seen |= {response.url, *(hop for hop, _ in response.redirects)}
            body = response.checked().body
            document = await parse(self._settings, body, response.url, response.content_type)
        except _Skip:
            return None
        except FetchError as error:
            self._tried.append((url, error))
            return response if error.cause is Cause.NOT_A_FEED else None
        self._found[response.url] = Found(
            response.moved_to or url,
            document.title,
            response,
            document,
            old_urls=tuple(moved_from(response.redirects)),
        )
        return None

    async def _before_hop(self, url: Url) -> None:
        if url in self._seen:
            raise _Skip
        self._seen.add(url)
        feed = await by_url(self._db, url)
        is_being_polled = feed and self._visit.feed and feed.id == self._visit.feed.id
        if feed and not is_being_polled and candidates.needs_no_request(feed, self._db.now()):
            current = Url.parse(feed.url)
            old_urls = tuple(moved_from(self._visit.redirects))
            found = Found(current, feed.description.title, known=feed, old_urls=old_urls)
            self._found.setdefault(current, found)
            raise _Skip

    @property
    def _is_done(self) -> bool:
        if any(error.cause in (Cause.BUDGET, Cause.BUSY) for _, error in self._tried):
            return True
        return any(not found.is_for_comments for found in self._found.values())

    def _icon_of(self, found: Found) -> str | None:
        told = found.document or (found.known and found.known.description)
        own = [found.url, *found.url.join_all([told.site_url] if told and told.site_url else [])]
        icons = (icon for page, icon in self._icons.items() if privacy.may_lend_icon(page, own))
        return next(icons, None)

    def _untried(self, links: Iterable[Link]) -> list[Url]:
        urls = self._starts[0].join_all(link.url for link in links)
        return [url for url in urls if url not in self._seen][:_LINKS_TRIED]

    async def _read_page(self, response: Response) -> Page:
        return await compute(
            lambda: read_page(response.body, str(response.url), response.content_type),
            is_heavy=True,
        )

    async def _failure(self) -> FetchError:
        if len(self._tried) == 1 and not self.has_searched:
            return self._tried[0][1]
        errors = [error for _, error in self._tried]
        obstacle = next((error for error in errors if error.cause in _STANDS_IN_THE_WAY), None)
        if obstacle and obstacle.cause in (Cause.BUSY, *HOLDS):
            return obstacle
        if not self.has_searched:
            obstacle = obstacle or next(
                (error for error in errors if error.cause is not Cause.DNS), errors[0]
            )
        tried = ", ".join(f"{self._short(url)} ({_in_short(error)})" for url, error in self._tried)
        message = f"No feed found for {redact(self._source)}: tried {tried}"
        if obstacle:
            message += f"; {str(obstacle).rstrip('.')}"
        if await self._has_sitemap():
            message += "; it has a sitemap, which `youfeed add --sitemap` can follow instead"
        elif not obstacle:
            message += "; if you know the feed's own address, give that"
        failure = NoFeedFound(
            obstacle.cause if obstacle else Cause.NOT_A_FEED,
            f"{message}.",
            has_searched=self.has_searched,
            is_final=self.has_searched and not any(map(_may_pass, errors)),
        )
        if obstacle:
            failure.retry_at, failure.status = obstacle.retry_at, obstacle.status
        return failure

    async def _has_sitemap(self) -> bool:
        for url in {url.origin: url for url in self._seen}.values():
            if rules_of((await self._gate.standing(url)).robots).sitemaps:
                return True
        return False

    def _short(self, url: Url) -> str:
        first = self._tried[0][0]
        return url.target if url.origin == first.origin and url != first else str(url)


def _may_pass(error: FetchError) -> bool:
    passing = (*UNREACHABLE, *PAUSES, Cause.ROBOTS_UNAVAILABLE, Cause.PROTOCOL)
    return error.cause in passing or (error.status or 0) >= 500


def _in_short(error: FetchError) -> str:
    if error.cause is Cause.NOT_A_FEED:
        return "not a feed"
    return (
        str(error.status) if error.status and error.status >= 400 else error.cause.replace("_", " ")
    )
