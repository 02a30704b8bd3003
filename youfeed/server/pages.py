"""HTML pages: escaped, with no script and nothing from elsewhere."""

import hashlib
from base64 import b64encode
from functools import cache

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined

from youfeed import display

_templates = Environment(
    loader=PackageLoader("youfeed.server"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "iso": display.iso,
    "relative": display.relative,
    "duration": display.duration,
    "size": display.size,
    "number": "{:,.0f}".format,
}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(style=_style(), **values)


def response(page: str, status: int = 200) -> web.Response:
    style_hash = b64encode(hashlib.sha256(_style().encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'sha256-{style_hash}'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
    return web.Response(
        body=page.encode(errors="replace"),
        status=status,
        content_type="text/html",
        charset="utf-8",
        headers={"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"},
    )


@cache
def _style() -> str:
    return _templates.get_template("style.css").render()
