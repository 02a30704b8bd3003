"""What webmasters, verifiers and hubs reach without a token.

Anybody can call these, so an address has one connection to the database until it is known.
"""

from aiohttp import web
from babel.dates import format_date

from youfeed import __version__
from youfeed.db.database import Database
from youfeed.errors import NotFound
from youfeed.feeds import candidates, listing, schedule, sitemaps
from youfeed.feeds.outcomes import IMAGE_AGE
from youfeed.feeds.websub import CALLBACK_PATH
from youfeed.fetch import hosts, rate_limiter
from youfeed.fetch.failures import REMEMBERED
from youfeed.fetch.responses import MAX_REDIRECTS
from youfeed.fetch.signing import DIRECTORY_PATH, load_signer
from youfeed.settings import Settings
from youfeed.urls import Url
from youfeed.web.bot import layout, self_service
from youfeed.web.routing import Call, Routes

_CALLBACK = f"{CALLBACK_PATH}/{{callback}}"

routes = Routes()
routes += self_service.routes


@routes.add("GET", "/bot")
async def bot(call: Call) -> web.Response:
    lang = layout.language(call)
    with call.server.doorway.line_of(call.client):
        page = await render(call.db, call.settings, lang)
    return layout.answer(page, lang)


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
    return layout.fill(
        "bot.html",
        settings,
        lang,
        is_served=is_served,
        version=__version__,
        today=format_date(db.now(), "long", locale=lang),
        remembered=REMEMBERED.total_seconds(),
        candidates=candidates,
        schedule=schedule,
        hosts=hosts,
        rate_limiter=rate_limiter,
        image_age=IMAGE_AGE.total_seconds(),
        max_redirects=MAX_REDIRECTS,
        sitemap_requests=await listing.any_sitemap_followed(db) and sitemaps.REQUESTS_A_POLL,
        key_directory=signer and signer.agent + DIRECTORY_PATH,
    )
