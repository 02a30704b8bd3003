"""Seven made-up sites on loopback, each with a habit that real ones have."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from email.utils import formatdate
from random import Random
from typing import NamedTuple

from aiohttp import web

from youfeed.cli.demo_events import EVENTS, Report


class Site(NamedTuple):
    title: str
    habit: str
    seconds_between_entries: float
    # Its local news is of these towns, which no other site covers.
    towns: str


SITES = {
    "lampo.test": Site(
        "Il Lampo", "publishes every few seconds", 3, "Colleverde Roccabruna Fontalta"
    ),
    "gazzetta.test": Site("La Gazzetta", "reports the day’s events", 5400, "Pianoscuro Altavia"),
    "eco.test": Site("L’Eco", "tells them in its own way", 7200, "Selvapiana Trecolli"),
    "mensile.test": Site("Il Mensile", "publishes once a month", 30 * 86400, "Campolieto"),
    "ordinato.test": Site("L’Ordinato", "answers 304 when nothing is new", 25, "Lagonero Belprato"),
    "riservato.test": Site("Il Riservato", "bans its feed in robots.txt", 3600, "Torrechiusa"),
    "affollato.test": Site("L’Affollato", "answers every third poll with 429", 10, "Portolungo"),
}
_LOCAL_NEWS = (
    ("riapre il ponte vecchio", "I restauri sono finiti con un mese di anticipo."),
    ("cambiano gli orari dei bus", "Più corse al mattino, e una notturna nel fine settimana."),
    ("mille alberi in più", "Tigli e aceri faranno ombra al viale della stazione."),
    ("torna la fiera del libro", "Sessanta editori sotto i portici, con ingresso libero."),
    ("piscina chiusa per lavori", "Gli abbonamenti saranno prolungati fino alla riapertura."),
    ("vendemmia da record", "Le cantine non ricordano un’annata così generosa."),
    ("il teatro compie cent’anni", "Si festeggia con l’opera che lo inaugurò."),
)


@asynccontextmanager
async def running() -> AsyncIterator[int]:
    """Yields the port on which they all answer."""
    polls, started = dict.fromkeys(SITES, 0), time.time()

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
        latest = int(time.time() / SITES[host].seconds_between_entries)
        reports = [
            (event, report, started + report.seconds)
            for event, told in EVENTS.items()
            for report in told
            if report.host == host and started + report.seconds <= time.time()
        ]
        headers = {"ETag": f'"{latest}-{len(reports)}"'} if host == "ordinato.test" else {}
        if headers and request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        text = _feed(SITES[host], str(request.url.origin()), latest, reports)
        return web.Response(text=text, content_type="application/rss+xml", headers=headers)

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _feed(site: Site, origin: str, latest: int, reports: list[tuple[str, Report, float]]) -> str:
    news = [(at, event, report.title, report.excerpt) for event, report, at in reports]
    for number in range(latest, latest - 3, -1):
        town = Random(f"{site.title} {number}").choice(site.towns.split())
        subject, excerpt = _LOCAL_NEWS[number % len(_LOCAL_NEWS)]
        at = number * site.seconds_between_entries
        news.append((at, str(number), f"{town}, {subject}", excerpt))
    items = [
        f"<item><title>{title}</title><link>{origin}/{path}</link>"
        f"<description>{excerpt}</description><pubDate>{formatdate(at)}</pubDate></item>"
        for at, path, title, excerpt in sorted(news, reverse=True)
    ]
    return (
        f'<rss version="2.0"><channel><title>{site.title}</title><link>{origin}/</link>'
        f"<language>it</language>{''.join(items)}</channel></rss>"
    )
