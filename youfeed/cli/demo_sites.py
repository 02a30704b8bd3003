"""Seven made-up sites on loopback, each with a habit that real ones have."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from email.utils import formatdate
from importlib.resources import files
from random import Random
from typing import NamedTuple

from aiohttp import web
from yarl import URL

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
FOLDERS = {
    "Cronaca": ("lampo.test", "gazzetta.test", "eco.test"),
    "Territorio": ("ordinato.test", "affollato.test", "riservato.test"),
    "Cultura": ("mensile.test",),
}
# By the name of its picture, where it has one.
_LOCAL_NEWS = {
    "ponte": ("riapre il ponte vecchio", "I restauri sono finiti con un mese di anticipo."),
    "bus": ("cambiano gli orari dei bus", "Più corse al mattino, e una notturna nel weekend."),
    "alberi": ("mille alberi in più", "Tigli e aceri faranno ombra al viale della stazione."),
    "asilo": ("un nuovo asilo nell’ex filanda", "Ottanta posti, con le iscrizioni da lunedì."),
    "libri": ("torna la fiera del libro", "Sessanta editori sotto i portici, a ingresso libero."),
    "piscina": (
        "piscina chiusa per lavori",
        "Gli abbonamenti saranno prolungati di sei settimane.",
    ),
    "vendemmia": ("vendemmia da record", "Le cantine non ricordano un’annata così generosa."),
    "medico": ("arriva il medico di base", "L’ambulatorio era rimasto vuoto per due inverni."),
    "teatro": ("il teatro compie cent’anni", "Si festeggia con l’opera che lo inaugurò."),
    "fibra": ("la fibra ottica raggiunge le frazioni", "Collegate le ultime trecento famiglie."),
    "cicogne": ("le cicogne nidificano sul campanile", "Non succedeva da mezzo secolo."),
    "forno": ("il forno passa agli apprendisti", "Dopo quarant’anni il titolare va in pensione."),
    "banda": ("la banda cerca clarinetti", "Strumenti in prestito e lezioni gratuite il sabato."),
}
_PICTURES = {
    file.name: file.read_bytes() for file in (files("youfeed.cli") / "demo_pictures").iterdir()
}


@asynccontextmanager
async def running() -> AsyncIterator[int]:
    """Yields the port on which they all answer."""
    polls, started = dict.fromkeys(SITES, 0), time.time()

    async def answer(request: web.BaseRequest) -> web.Response:
        host = request.url.host or ""
        if request.path == "/robots.txt":
            ban = "/feed.xml" if host == "riservato.test" else ""
            return web.Response(text=f"User-agent: *\nDisallow: {ban}\n")
        if picture := _PICTURES.get(request.url.name):
            return web.Response(body=picture, content_type="image/svg+xml")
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
        text = _feed(SITES[host], request.url.origin(), latest, reports)
        return web.Response(text=text, content_type="application/rss+xml", headers=headers)

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _feed(site: Site, origin: URL, latest: int, reports: list[tuple[str, Report, float]]) -> str:
    news = [(at, event, report.title, report.excerpt, event) for event, report, at in reports]
    subjects = Random(site.title).sample(list(_LOCAL_NEWS), len(_LOCAL_NEWS))
    for number in range(latest, latest - 3, -1):
        town = Random(f"{site.title} {number}").choice(site.towns.split())
        subject = subjects[number % len(subjects)]
        title, excerpt = _LOCAL_NEWS[subject]
        at = number * site.seconds_between_entries
        news.append((at, str(number), f"{town}, {title}", excerpt, subject))
    items = [
        f"<item><title>{title}</title><link>{origin}/{path}</link>"
        f"<description>{excerpt}</description><pubDate>{formatdate(at)}</pubDate>"
        f"{_enclosure(origin, picture)}</item>"
        for at, path, title, excerpt, picture in sorted(news, reverse=True)
    ]
    return (
        f'<rss version="2.0"><channel><title>{site.title}</title><link>{origin}/</link>'
        f"<language>it</language>{''.join(items)}</channel></rss>"
    )


def _enclosure(origin: URL, picture: str) -> str:
    # By address, as a browser does not know the made-up names.
    url = origin.with_host("127.0.0.1") / f"{picture}.svg"
    return f'<enclosure url="{url}" type="image/svg+xml"/>' if url.name in _PICTURES else ""
