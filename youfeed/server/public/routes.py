"""Routes for webmasters, verifiers and hubs, none of whom has the token."""

from aiohttp import web

from youfeed.errors import NotFound
from youfeed.fetch.signer import DIRECTORY_PATH
from youfeed.polling.websub import CALLBACK_PATH
from youfeed.server import pages
from youfeed.server.public import bot_page
from youfeed.server.routing import read_body
from youfeed.server.services import DB, SETTINGS, SIGNER, WEBSUB
from youfeed.urls import Url

routes = web.RouteTableDef()
_CALLBACK = f"{CALLBACK_PATH}/{{callback}}"


@routes.get("/bot")
async def bot(request: web.Request) -> web.Response:
    db, settings = request.app[DB], request.app[SETTINGS]
    language = bot_page.language(request.query.get("lang"), request.headers.get("Accept-Language"))
    response = pages.response(await bot_page.render(db, settings, language))
    response.headers.update({"Vary": "Accept-Language", "Content-Language": language})
    return response


@routes.get(DIRECTORY_PATH)
async def key_directory(request: web.Request) -> web.Response:
    if not (signer := request.app[SIGNER]):
        raise NotFound("Our requests are not signed: `youfeed keygen` makes a key.")
    # A proxy in front must pass the Host header on, as the signature is over it.
    body, headers = signer.directory(Url.parse(f"https://{request.host}/"))
    return web.Response(body=body, headers=headers)


@routes.get(_CALLBACK, allow_head=False)
async def hub_challenge(request: web.Request) -> web.Response:
    callback = request.match_info["callback"]
    challenge = await request.app[WEBSUB].answer_challenge(callback, request.query)
    # WebSub, section 8.2: the echo must not be something that a browser would run.
    return web.Response(
        body=challenge.encode(errors="replace"), content_type="application/octet-stream"
    )


@routes.post(_CALLBACK)
async def hub_push(request: web.Request) -> web.Response:
    websub = request.app[WEBSUB]
    # Before the body is read: a stranger must not be able to make us hold megabytes.
    subscription = await websub.subscription_at(request.match_info["callback"])
    body = await read_body(request, request.app[SETTINGS].max_body)
    signature = request.headers.get("X-Hub-Signature", "")
    content_type = request.headers.get("Content-Type")
    await websub.receive(subscription, body, signature, content_type)
    return web.Response(status=202)
