"""What an origin's robots.txt says of an address."""

from dataclasses import dataclass
from datetime import datetime

from youfeed.errors import HOLDS, PAUSES, FetchError
from youfeed.fetch.robots_cache import RobotsCache, rules_of
from youfeed.fetch.visit import Visit
from youfeed.formats.links import absolute
from youfeed.urls import Url, readings


@dataclass(frozen=True, slots=True)
class Verdict:
    url: str
    allowed: bool
    rule: str | None
    crawl_delay: float | None
    request_rate: dict[str, float] | None
    sitemaps: list[str]
    fetched_at: datetime | None
    # Why the last attempt to read the file failed, if it did.
    problem: str | None


async def verdict(robots: RobotsCache, url: Url, visit: Visit, *, refresh: bool = False) -> Verdict:
    copy = await robots.read(url, visit, refresh=refresh)
    rules = rules_of(copy)
    sitemaps = (absolute(sitemap, f"{url.origin}/robots.txt") for sitemap in rules.sitemaps)
    return Verdict(
        url=str(url),
        allowed=copy.rules is not None and rules.can_fetch(str(url)),
        rule=rules.matching_rule(str(url)),
        crawl_delay=rules.crawl_delay,
        request_rate=rules.request_rate._asdict() if rules.request_rate else None,
        sitemaps=list(filter(None, sitemaps)),
        fetched_at=copy.fetched_at,
        problem=copy.problem,
    )


async def first_answering(robots: RobotsCache, source: str, visit: Visit) -> Url:
    """Of the spellings of a bare domain, the first whose robots.txt can be had."""
    spellings = readings(source)
    for url in spellings if len(spellings) > 1 else ():
        try:
            if (await robots.read(url, visit)).rules is not None:
                return url
        except FetchError as error:
            if error.cause in (*HOLDS, *PAUSES):
                return url
    return spellings[0]
