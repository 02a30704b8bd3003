"""What webmasters, verifiers and hubs reach without a token."""

from aiohttp import web

from youfeed.errors import NotFound
from youfeed.feeds.websub import CALLBACK_PATH
from youfeed.fetch.signer import DIRECTORY_PATH
from youfeed.urls import Url
from youfeed.web import pages
from youfeed.web.bot import page
from youfeed.web.routing import Call, Routes

routes = Routes()
_CALLBACK = f"{CALLBACK_PATH}/{{callback}}"


@routes.add("GET", "/bot")
async def bot(call: Call) -> web.Response:
    db, settings = call.db, call.settings
    language = page.language(
        call.request.query.get("lang"), call.request.headers.get("Accept-Language")
    )
    response = pages.response(await page.render(db, settings, language))
    response.headers.update({"Vary": "Accept-Language", "Content-Language": language})
    return response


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
    challenge = await call.app.websub.answer_challenge(callback, call.request.query)
    # WebSub, section 8.2: the echo must not be something that a browser would run.
    return web.Response(
        body=challenge.encode(errors="replace"), content_type="application/octet-stream"
    )


@routes.add("POST", _CALLBACK)
async def hub_push(call: Call) -> web.Response:
    websub = call.app.websub
    # Before the body is read: a stranger must not be able to make us hold megabytes.
    subscription = await websub.subscription_at(call.request.match_info["callback"])
    body = await call.read_body(call.settings.max_body)
    signature = call.request.headers.get("X-Hub-Signature", "")
    content_type = call.request.headers.get("Content-Type")
    await websub.receive(subscription, body, signature, content_type)
    return web.Response(status=202)
