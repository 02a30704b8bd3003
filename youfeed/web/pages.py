"""The files of static/: stylesheets, scripts and icons, served from memory.

A page extends `base.html`, which links static/base.css. One that must work as a file on its own
extends `page.html`, which carries its style inside.
"""

import hashlib
from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import quote, unquote

from aiohttp import web
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from youfeed import display
from youfeed.errors import NotFound
from youfeed.web.routing import Call, Routes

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
    for file in (files("youfeed.web") / "static").iterdir():
        if content_type := _TYPES.get(PurePath(file.name).suffix):
            body = file.read_bytes()
            found[file.name] = _Asset(body, content_type, hashlib.sha256(body).hexdigest()[:12])
    return found


_NOTHING_ELSE = "default-src 'none'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
_LONGEST_FLASH = 3000


def environment(package: str) -> Environment:
    """The templates in a package's own templates/, and the shared ones behind them."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("youfeed.web")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals["static"] = url
    templates.filters |= {
        "iso": display.iso,
        "relative": display.relative,
        "duration": display.duration,
        "size": display.size,
        "number": "{:,.0f}".format,
    }
    return templates


def html(page: str, status: int = 200, *, pictures: str = "") -> web.Response:
    """A page on `base.html`. No inline script or style works. `pictures` are allowed schemes."""
    images = f"'self' {pictures}".strip()
    allowed = f"style-src 'self'; script-src 'self'; connect-src 'self'; img-src {images}"
    return _with_policy(page, status, allowed)


def go_to(path: str) -> web.Response:
    """The answer to a form."""
    return web.Response(status=303, headers={"Location": path})


@dataclass(frozen=True)
class Flash:
    """A text that a form's answer sends to the next page, in a cookie that is gone once shown.

    So reloading that page repeats nothing, and a new secret is in no URL and no table.
    """

    cookie: str
    path: str = "/"

    def send(self, response: web.Response, text: str, *, is_https: bool = False) -> None:
        response.set_cookie(
            self.cookie,
            quote(text, safe="", errors="replace")[:_LONGEST_FLASH],
            max_age=60,
            path=self.path,
            httponly=True,
            samesite="Strict",
            secure=is_https,
        )

    def text(self, request: web.Request) -> str:
        return unquote(request.cookies.get(self.cookie, ""))

    def clear(self, request: web.Request, response: web.Response) -> None:
        if self.cookie in request.cookies:
            response.del_cookie(self.cookie, path=self.path)


_shared = environment("youfeed.web")


def render(template: str, **values: object) -> str:
    return _shared.get_template(template).render(style=_style(), **values)


def response(page: str, status: int = 200) -> web.Response:
    """A page on `page.html`."""
    style_hash = b64encode(hashlib.sha256(_style().encode()).digest()).decode()
    return _with_policy(page, status, f"style-src 'sha256-{style_hash}'; img-src data:")


def _with_policy(page: str, status: int, allowed: str) -> web.Response:
    return web.Response(
        body=page.encode(errors="replace"),
        status=status,
        content_type="text/html",
        charset="utf-8",
        headers={
            "Content-Security-Policy": f"{_NOTHING_ELSE}; {allowed}",
            # Other sites get no Referer. Under no-referrer our own forms would lose their Origin.
            "Referrer-Policy": "same-origin",
        },
    )


@cache
def _style() -> str:
    return _shared.get_template("style.css").render()
