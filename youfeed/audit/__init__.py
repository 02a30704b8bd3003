"""A one-off audit of a feed or a page. It stores nothing but its requests' rows in the log."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from youfeed.audit import content, transport
from youfeed.audit.findings import Finding, info, warning
from youfeed.context import Context
from youfeed.errors import Cause, FetchError
from youfeed.feeds.rules.candidates import MAX_REQUESTS
from youfeed.fetch import verdicts as robots
from youfeed.fetch.rules import validators
from youfeed.fetch.types import Request, Response, Visit
from youfeed.formats.encoding import decode
from youfeed.formats.pages import looks_like_html, read_page
from youfeed.model import Purpose, Validators
from youfeed.polling import reading, sitemaps
from youfeed.urls import Url

_GRAVITY = {"error": 0, "warning": 1, "info": 2}


async def check(context: Context, source: str, *, ignore_robots: bool = False) -> dict[str, Any]:
    visit = Visit(most_requests=MAX_REQUESTS)
    url = await robots.first_answering(context, source, visit)
    audit = _Audit(context, visit, alone=ignore_robots)
    verdict: dict[str, Any] = {"allowed": False, "rule": None}
    try:
        verdict = await robots.verdict(context, url, visit)
        await audit.run(url, verdict)
    except FetchError as failure:
        audit.findings.append(transport.of_failure(failure))
    return {
        "url": str(url),
        "robots": {"allowed": verdict["allowed"], "rule": verdict["rule"]},
        "requests": len(visit.sent),
        "findings": sorted(audit.findings, key=lambda finding: _GRAVITY[finding["severity"]]),
    }


async def pages_of_sitemap(context: Context, source: str, most: int) -> list[str]:
    visit = Visit(most_requests=MAX_REQUESTS)
    waiting = (await sitemaps.locate(context, source, visit))[:1]
    pages: list[str] = []
    while waiting and len(pages) < most and len(visit.sent) < sitemaps.REQUESTS_A_POLL:
        response = await sitemaps.fetch(context, waiting.pop(0), Validators(), visit)
        sitemap = await sitemaps.parse(context, response)
        waiting += response.url.join_all(child.url for child in sitemap.children[:most])
        links = (item.read().links[0] for item in sitemap.pages.items[:most])
        pages += map(str, response.url.join_all(links))
    return pages[:most]


class _Audit:
    def __init__(self, context: Context, visit: Visit, *, alone: bool) -> None:
        self.findings: list[Finding] = []
        self._context = context
        self._visit = visit
        # With robots.txt set aside, the one address is fetched once and nothing else is.
        self._alone = alone

    async def run(self, url: Url, verdict: dict[str, Any]) -> None:
        rule = f" by the rule '{verdict['rule']}'" if verdict["rule"] else ""
        if verdict["allowed"]:
            self.findings.append(info("robots-allowed", f"robots.txt allows it{rule}."))
        elif self._alone:
            message = f"robots.txt keeps us out{rule}: it was fetched this once, and is not polled."
            self.findings.append(warning("robots-disallowed", message))
        request = Request(url, Purpose.CHECK, ignore_robots=self._alone)
        response = await self._context.gate.fetch(request, self._visit)
        now = self._context.db.now()
        self.findings += transport.of_redirects(response)
        self.findings += transport.of_security(response, now)
        self.findings += transport.of_technique(response.checked(), now)
        await self._read(response)
        if not self._alone:
            await self._ask_again(response)

    async def _read(self, response: Response) -> None:
        context = self._context
        try:
            document = await reading.parse(
                context, response.body, response.url, response.content_type
            )
        except FetchError as failure:
            is_html = looks_like_html(response.body) or "html" in (response.content_type or "")
            if failure.cause is not Cause.NOT_A_FEED or not is_html:
                raise
            await self._read_page(response)
        else:
            findings = content.of_feed(document, response, context.band, context.db.now())
            self.findings += await context.compute(lambda: list(findings), is_heavy=True)

    async def _read_page(self, response: Response) -> None:
        page = await self._context.compute(
            lambda: read_page(response.body, str(response.url), response.content_type),
            is_heavy=True,
        )
        self.findings += content.of_page(page, response)
        if decode(response.body, response.content_type).repaired:
            message = "Its bytes are not in the encoding it declares: write and declare UTF-8."
            self.findings.append(warning("wrong-encoding", message))
        if not page.link("icon") and not await self._has_default_favicon(response.url):
            self.findings.append(warning("no-favicon", 'It has no favicon: add <link rel="icon">.'))

    async def _has_default_favicon(self, page: Url) -> bool:
        request = Request(replace(page, target="/favicon.ico"), Purpose.CHECK, first_bytes=2048)
        if not self._alone:
            with suppress(FetchError):
                icon = (await self._context.gate.fetch(request, self._visit)).checked()
                return not looks_like_html(icon.body)
        return False

    async def _ask_again(self, response: Response) -> None:
        now = self._context.db.now()
        second = None
        if conditions := validators.conditions(
            validators.after_feed(response.headers, 0, now), now
        ):
            request = Request(response.url, Purpose.CHECK, conditions, first_bytes=1)
            second = await self._context.gate.fetch(request, self._visit)
        self.findings.append(transport.of_conditional_get(second))
