"""The files of static/: stylesheets, scripts and icons, served from memory."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

from aiohttp import web

from youfeed.errors import NotFound
from youfeed.server.context import Call
from youfeed.server.routing import Routes

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

routes = Routes()


class _Asset(NamedTuple):
    body: bytes
    content_type: str
    version: str


def url(name: str) -> str:
    """It changes with the file's content, so a browser may keep the file for good."""
    return f"/static/{name}?v={_assets()[name].version}"


@routes.add("GET", "/static/{name}")
async def serve(call: Call) -> web.Response:
    if not (asset := _assets().get(call.request.match_info["name"])):
        raise NotFound("There is no such file.")
    # During an upgrade, a page of one release may ask a process of another.
    is_wanted = call.request.query.get("v") == asset.version
    return web.Response(
        body=asset.body,
        content_type=asset.content_type,
        charset="utf-8",
        headers={"Cache-Control": "max-age=31536000, immutable" if is_wanted else "no-cache"},
    )


@cache
def _assets() -> dict[str, _Asset]:
    found = {}
    for file in (files("youfeed.server") / "static").iterdir():
        if content_type := _TYPES.get(PurePath(file.name).suffix):
            body = file.read_bytes()
            found[file.name] = _Asset(body, content_type, hashlib.sha256(body).hexdigest()[:12])
    return found
