"""What webmasters, verifiers and hubs reach without a token.

Anybody can call these, so an address has one connection to the database until it is known.
"""

import hashlib
from base64 import b64encode
from functools import partial
from importlib.resources import files

from aiohttp import web
from babel import Locale
from babel.dates import format_date
from babel.numbers import format_decimal
from babel.units import format_unit

from youfeed import __version__
from youfeed.db.database import Database
from youfeed.display import DAY, HOUR, MINUTE
from youfeed.errors import NotFound
from youfeed.feeds import candidates, listing, schedule, sitemaps
from youfeed.feeds.outcomes import IMAGE_AGE
from youfeed.feeds.websub import CALLBACK_PATH
from youfeed.fetch import hosts, rate_limiter, request_log
from youfeed.fetch.failures import REMEMBERED
from youfeed.fetch.responses import MAX_REDIRECTS
from youfeed.fetch.signing import DIRECTORY_PATH, load_signer
from youfeed.settings import Settings
from youfeed.urls import Url
from youfeed.web import pages
from youfeed.web.routing import Call, Routes

_CALLBACK = f"{CALLBACK_PATH}/{{callback}}"
_STYLE = (files(__name__) / "templates" / "style.css").read_text()
_STYLE_HASH = b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
# Each unit's length, and the least that people say in it: 60 minutes, 72 hours, 7 days.
_UNITS = (("day", DAY, 4 * DAY), ("hour", HOUR, 2 * HOUR), ("minute", MINUTE, MINUTE))

routes = Routes()


@routes.add("GET", "/bot")
async def bot(call: Call) -> web.Response:
    asked = call.exact("lang")[:2].lower()
    lang = asked if asked in pages.LANGUAGES else pages.language(call)
    with call.server.doorway.line_of(call.client):
        page = await render(call.db, call.settings, lang)
    return pages.html(page, lang, f"style-src 'sha256-{_STYLE_HASH}'; img-src data:")


@routes.add("GET", DIRECTORY_PATH)
async def key_directory(call: Call) -> web.Response:
    if not (signer := call.app.gate.signer):
        raise NotFound("Our requests are not signed: `youfeed keygen` makes a key.")
    # A proxy in front must pass the Host header on, as the signature is over it.
    body, headers = signer.directory(Url.parse(f"https://{call.request.host}/"))
    return web.Response(body=body, headers=headers)


@routes.add("GET", _CALLBACK, allow_head=False)
async def hub_challenge(call: Call) -> web.Response:
    callback = call.request.match_info["callback"]
    with call.server.doorway.line_of(call.client):
        challenge = await call.app.websub.answer_challenge(callback, call.request.query)
    # WebSub, section 8.2: the echo must not be something that a browser would run.
    return web.Response(
        body=challenge.encode(errors="replace"), content_type="application/octet-stream"
    )


@routes.add("POST", _CALLBACK)
async def hub_push(call: Call) -> web.Response:
    websub = call.app.websub
    # Before the body is read: a stranger must not be able to make us hold megabytes.
    with call.server.doorway.line_of(call.client):
        subscription = await websub.subscription_at(call.request.match_info["callback"])
    body = await call.read_body(call.settings.max_body)
    signature = call.request.headers.get("X-Hub-Signature", "")
    content_type = call.request.headers.get("Content-Type")
    await websub.receive(subscription, body, signature, content_type)
    return web.Response(status=202)


async def render(db: Database, settings: Settings, lang: str, *, is_served: bool = True) -> str:
    """Each figure comes from the setting or constant that governs it."""
    signer = load_signer(settings)
    template = pages.environment(__name__, lang).get_template("bot.html")
    return template.render(
        style=_STYLE,
        is_served=is_served,
        settings=settings,
        token=settings.robots_token,
        version=__version__,
        today=format_date(db.now(), "long", locale=lang),
        span=partial(_span, lang),
        count=partial(_count, lang),
        number=partial(format_decimal, locale=lang),
        size=partial(_size, lang),
        remembered=REMEMBERED.total_seconds(),
        candidates=candidates,
        schedule=schedule,
        hosts=hosts,
        rate_limiter=rate_limiter,
        image_age=IMAGE_AGE.total_seconds(),
        log_kept=request_log.LOG_KEPT.total_seconds(),
        max_redirects=MAX_REDIRECTS,
        sitemap_requests=await listing.any_sitemap_followed(db) and sitemaps.REQUESTS_A_POLL,
        key_directory=signer and signer.agent + DIRECTORY_PATH,
    )


def _count(lang: str, value: float, one: str, many: str) -> str:
    """Not `ngettext`, which takes only whole numbers."""
    shown = round(value, 3)
    form = Locale.parse(lang).plural_form(int(shown) if shown == int(shown) else shown)
    return f"{format_decimal(shown, locale=lang)} {one if form == 'one' else many}"


def _span(lang: str, seconds: float) -> str:
    """Exact, and in the unit that people expect."""
    for unit, length, least in _UNITS:
        if seconds >= least and seconds % length == 0:
            return format_unit(int(seconds // length), f"duration-{unit}", locale=lang)
    return format_unit(round(seconds, 3), "duration-second", locale=lang)


def _size(lang: str, length: int) -> str:
    for name, unit in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if length >= unit:
            return f"{format_decimal(round(length / unit, 1), locale=lang)} {name}"
    return format_unit(length, "digital-byte", locale=lang)
