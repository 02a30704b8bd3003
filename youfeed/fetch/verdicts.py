"""`youfeed robots`: what an origin's robots.txt says of an address."""

from typing import Any

from youfeed.context import Context
from youfeed.errors import HOLDS, PAUSES, FetchError
from youfeed.feeds.store import records as feeds
from youfeed.fetch.robots_cache import rules_of
from youfeed.fetch.types import Visit
from youfeed.formats.links import absolute
from youfeed.urls import Url, readings


async def verdict(
    context: Context, url: Url, visit: Visit, *, refresh: bool = False
) -> dict[str, Any]:
    copy = await context.gate.robots.read(url, visit, refresh=refresh)
    if refresh:
        await feeds.wake_after_robots(context.db, url.host, context.band.shortest)
    rules = rules_of(copy)
    sitemaps = (absolute(sitemap, f"{url.origin}/robots.txt") for sitemap in rules.sitemaps)
    return {
        "url": str(url),
        "allowed": copy.rules is not None and rules.can_fetch(str(url)),
        "rule": rules.matching_rule(str(url)),
        "crawl_delay": rules.crawl_delay,
        "request_rate": rules.request_rate and rules.request_rate._asdict(),
        "sitemaps": list(filter(None, sitemaps)),
        "fetched_at": copy.fetched_at,
        # Why the last attempt to read the file failed, if it did.
        "problem": copy.problem,
    }


async def verdicts(context: Context, sources: list[str], *, refresh: bool) -> list[dict[str, Any]]:
    results, refreshed = [], set()
    for source in sources:
        visit = Visit()
        url = await first_answering(context, source, visit)
        is_stale = refresh and not visit.sent and url.origin not in refreshed
        results.append(await verdict(context, url, visit, refresh=is_stale))
        refreshed.add(url.origin)
    return results


async def first_answering(context: Context, source: str, visit: Visit) -> Url:
    """Of the spellings of a bare domain, the first whose robots.txt can be had."""
    spellings = readings(source)
    for url in spellings if len(spellings) > 1 else ():
        try:
            if (await context.gate.robots.read(url, visit)).rules is not None:
                return url
        except FetchError as error:
            if error.cause in (*HOLDS, *PAUSES):
                return url
    return spellings[0]
