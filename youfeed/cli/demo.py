"""`youfeed demo`: the real service, on a throw-away database, polling every few seconds."""

import asyncio
import logging
import secrets
import socket
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.utils import formatdate
from functools import partial
from importlib.resources import files
from ipaddress import ip_network
from pathlib import Path
from random import Random
from typing import NamedTuple

from aiohttp import web
from yarl import URL

from youfeed import log
from youfeed.accounts import credentials
from youfeed.app import App, Service, open_app
from youfeed.cli.output import say
from youfeed.cli.service import stop_on_signals
from youfeed.db.database import Database
from youfeed.entries import changes
from youfeed.errors import Cause
from youfeed.feeds import listing, stream
from youfeed.feeds.outcomes import Result
from youfeed.ops.embedded import wait_until_stopped
from youfeed.reading import following, types
from youfeed.reading.stories import front_page
from youfeed.reading.types import ADMIN
from youfeed.settings import Settings
from youfeed.threads import alongside
from youfeed.urls import Url
from youfeed.web.application import listening


class Piece(NamedTuple):
    """What one sample site writes of an event."""

    host: str
    # From the demo's start. Those after it show a story growing.
    seconds: int
    title: str
    excerpt: str


# fmt: off
EVENTS = {
    "frana": (
        Piece("lampo.test", -5400, "Frana sulla statale a Pietralba, la valle resta isolata",
              "Fango e massi hanno invaso la carreggiata all’alba. Nessun ferito."),
        Piece("gazzetta.test", -4500, "Pietralba isolata da una frana: chiusa la statale",
              "Dopo tre giorni di pioggia è ceduto il costone sopra la galleria. I vigili del "
              "fuoco portano medicine in elicottero."),
        Piece("ordinato.test", -3000, "Maltempo, una frana interrompe la statale per Pietralba",
              "Seicento abitanti sono isolati. Il sindaco: «Serviranno almeno due giorni»."),
        Piece("eco.test", 6, "«Un boato, poi il fango»: la frana di Pietralba vista dal bus",
              "Il racconto dell’autista che si è fermato sulla statale a pochi metri dai massi."),
        Piece("affollato.test", 14, "Frana a Pietralba, ruspe al lavoro per riaprire la statale",
              "Si punta a un senso unico alternato, per togliere la valle dall’isolamento."),
    ),
    "mosaico": (
        Piece("eco.test", -14400, "Scoperto un mosaico romano sotto il mercato di Borgochiaro",
              "Quaranta metri quadrati di delfini e tritoni, emersi durante uno scavo."),
        Piece("ordinato.test", -12000, "Borgochiaro, dagli scavi spunta un mosaico romano",
              "Secondo gli archeologi era il pavimento delle terme. Resterà sotto il mercato, "
              "visibile da una lastra di vetro."),
        Piece("gazzetta.test", -9000, "Delfini e tritoni: il mosaico che nessuno si aspettava",
              "A Borgochiaro gli operai cercavano un tubo e hanno trovato le terme romane."),
        Piece("lampo.test", 10, "Tutti in coda per vedere il mosaico romano di Borgochiaro",
              "Il cantiere del mercato apre ai visitatori, venti alla volta."),
    ),
    "pallavolo": (
        Piece("gazzetta.test", -30000, "Pallavolo, il Rivabella vince la coppa al quinto set",
              "Rimonta da due set sotto nella finale: è il primo trofeo della società."),
        Piece("affollato.test", -28000, "Il Rivabella alza la coppa dopo una rimonta incredibile",
              "La finale di pallavolo si decide al quinto set, davanti a tremila tifosi."),
        Piece("eco.test", -21000, "Notte di festa per la prima coppa del Rivabella",
              "Le ragazze della pallavolo accolte dai tifosi dopo la finale vinta in rimonta."),
    ),
    "treno": (
        Piece("ordinato.test", -7800, "Il treno a idrogeno debutta sulla linea dei laghi",
              "Otto corse al giorno da Montesereno, al posto delle vecchie automotrici diesel."),
        Piece("affollato.test", -6600, "Addio al diesel: primo viaggio del treno a idrogeno",
              "Partito da Montesereno, ha percorso la linea dei laghi in cinquanta minuti."),
    ),
    # Worded like the first, but elsewhere, and so a story of its own.
    "altra-frana": (
        Piece("eco.test", -2400, "Frana sulla provinciale a Valfiorita, traffico deviato",
              "Alcuni massi sono caduti sulla carreggiata. Nessun ferito."),
    ),
}
# fmt: on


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


async def run_demo(own: Settings, seconds: float | None) -> None:
    stop = stop_on_signals()
    log.start_logging("text", logging.ERROR)
    say("Starting seven sample sites and a throw-away database…")
    with tempfile.TemporaryDirectory(prefix="youfeed-demo-") as folder:
        settings = Settings(
            data_dir=Path(folder),
            min_interval=3,
            max_interval=12,
            allow_networks=(ip_network("127.0.0.1/32"),),
            resolve={"*": "127.0.0.1"},
            image_lookups=0,
            listen=_free(own.listen),
            api_token=own.api_token or secrets.token_hex(8),
            contact="demo@example.org",
        )
        try:
            async with _sample_sites() as port, open_app(settings) as app:
                await _show(app, port, stop, seconds)
        finally:
            await wait_until_stopped(Path(folder))
    say("Stopped, and the database is deleted. `youfeed run SOURCE` follows a real site.")


async def _show(app: App, port: int, stop: asyncio.Event, seconds: float | None) -> None:
    await _follow_sites(app, port)
    password = await credentials.new_password(app.db, ADMIN)
    service = Service(app, report=partial(_narrate, set()))
    async with listening(app, service.scheduler) as address:
        for host, site in SITES.items():
            say(f"  {host:16}{site.habit}")
        say("Feeds are polled every 3 to 12 seconds here, and every 15 to 60 minutes for real.")
        say(f"Your front page: {address}me#user={ADMIN}&password={password}")
        say(f"Dashboard: {address}  Token: {app.settings.api_token}  Ctrl-C stops.")
        say("")
        service.start()
        headlines, stories = _print_headlines(app.db), _print_stories(app.db)
        with alongside(headlines), alongside(stories), suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), seconds)
        await service.stop()


async def _follow_sites(app: App, port: int) -> None:
    rows = [
        f"http://{host}:{port}/feed.xml,{folder}"
        for folder, hosts in FOLDERS.items()
        for host in hosts
    ]
    table = "\n".join(["url,folder", *rows])
    await following.store_import(
        app.db, app.settings, ADMIN, following.read_import(table.encode(), "demo"), publish=True
    )


async def _print_headlines(db: Database) -> None:
    cursor = changes.Cursor()
    while True:
        page = await stream.read(db, cursor, 100, grouping=False)
        cursor = page.cursor
        for entry in page.entries:
            feed = await listing.summary(db, entry.feed_id)
            _line(Url.parse(feed.url).host, f"» {entry.title}")
        await asyncio.sleep(0.2)


async def _print_stories(db: Database) -> None:
    """Each time that another site joins one."""
    sources: dict[int, int] = {}
    while True:
        await asyncio.sleep(2)
        for story in (await front_page(db, types.Query(ADMIN))).stories:
            if story.sources > sources.get(story.id, 1):
                sources[story.id] = story.sources
                _line("one story", f"≡ {story.sources} sources: {story.title}")


def _narrate(polled: set[int], result: Result) -> None:
    quiet = {"not_modified": "304 Not Modified", "unchanged": "nothing new"}
    is_old_news = result.outcome == Cause.DISALLOWED and result.feed_id in polled
    polled.add(result.feed_id)
    if not is_old_news and (text := result.reason or quiet.get(result.outcome)):
        _line(Url.parse(result.url).host, f"  ({text})")


def _line(about: str, text: str) -> None:
    say(f"{time.strftime('%H:%M:%S')}  {about:16}{text}")


def _free(listen: tuple[str, int]) -> tuple[str, int]:
    """The usual address, or any port if a real service has it."""
    try:
        socket.create_server(listen).close()
    except OSError:
        return "127.0.0.1", 0
    return listen


@asynccontextmanager
async def _sample_sites() -> AsyncIterator[int]:
    """Yields the port on which all the sites answer."""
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


def _feed(site: Site, origin: URL, latest: int, reports: list[tuple[str, Piece, float]]) -> str:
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
