"""Five made-up sites on loopback, each with a habit that real ones have."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from email.utils import formatdate
from random import Random
from typing import NamedTuple

from aiohttp import web


class Site(NamedTuple):
    title: str
    habit: str
    seconds_between_stories: float


SITES = {
    "lampo.test": Site("Il Lampo", "publishes every few seconds", 3),
    "mensile.test": Site("Il Mensile", "publishes once a month", 30 * 86400),
    "ordinato.test": Site("L’Ordinato", "answers 304 when nothing is new", 25),
    "riservato.test": Site("Il Riservato", "bans its feed in robots.txt", 3600),
    "affollato.test": Site("L’Affollato", "answers every third poll with 429", 10),
}
_SUBJECTS = (
    *("Riapre il ponte vecchio", "Mercato spostato in piazza", "Nuovi orari dei bus"),
    *("Mille alberi in più", "Torna la fiera del libro", "Piscina chiusa per lavori"),
    *("Elezioni, affluenza in crescita", "Vendemmia da record", "Il teatro compie cent’anni"),
)
_PLACES = ("Valfiorita", "Borgochiaro", "Pietralba", "Montesereno", "Rivabella")


@asynccontextmanager
async def running() -> AsyncIterator[int]:
    """Yields the port on which they all answer."""
    polls = dict.fromkeys(SITES, 0)

    async def answer(request: web.BaseRequest) -> web.Response:
        host = request.url.host or ""
        if request.path == "/robots.txt":
            ban = "/feed.xml" if host == "riservato.test" else ""
            return web.Response(text=f"User-agent: *\nDisallow: {ban}\n")
        if host not in SITES or request.path != "/feed.xml":
            raise web.HTTPNotFound
        polls[host] += 1
        if host == "affollato.test" and polls[host] % 3 == 0:
            return web.Response(status=429, headers={"Retry-After": "20"})
        latest = int(time.time() / SITES[host].seconds_between_stories)
        headers = {"ETag": f'"{latest}"'} if host == "ordinato.test" else {}
        if headers and request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        text = _feed(SITES[host], str(request.url.origin()), latest)
        return web.Response(text=text, content_type="application/rss+xml", headers=headers)

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _feed(site: Site, origin: str, latest: int) -> str:
    items = []
    for number in range(latest, latest - 3, -1):
        random = Random(f"{site.title} {number}")
        items.append(
            f"<item><title>{random.choice(_PLACES)}: {random.choice(_SUBJECTS)}</title>"
            f"<link>{origin}/{number}</link><description>Notizia di prova {number}.</description>"
            f"<pubDate>{formatdate(number * site.seconds_between_stories)}</pubDate></item>"
        )
    return (
        f'<rss version="2.0"><channel><title>{site.title}</title><link>{origin}/</link>'
        f"<language>it</language>{''.join(items)}</channel></rss>"
    )
