"""How the dashboard answers, and the values that all its forms and lists share."""

import re
from typing import Any

from aiohttp import web
from markupsafe import Markup, escape
from yarl import URL

from youfeed.admin.record import MAX_NOTE, Operator, Via
from youfeed.admin.reports import bound_in_words
from youfeed.db.paging import Window
from youfeed.display import count, write_duration
from youfeed.errors import Cause, YoufeedError
from youfeed.feeds.listing import MOST_BROWSED
from youfeed.urls import without_tokens
from youfeed.web import pages, problems, sessions
from youfeed.web.routing import Call

ROWS = 50
LAST_PAGE = MOST_BROWSED // ROWS
_NOTICE = pages.Flash("youfeed_notice")
_SECRET = pages.Flash("youfeed_secret")


def link(path: str, **query: object) -> str:
    return str(URL(path).with_query({name: str(value) for name, value in query.items() if value}))


def _without_secrets(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return without_tokens(str(value)) if is_text else value


_templates = pages.environment("youfeed.web.dashboard")
# Every value passes here, so no page can show a token by oversight. A form's own value, which
# must come back whole, is marked `verbatim`.
_templates.finalize = _without_secrets
_templates.globals |= {
    # Verbatim, as a user's name in a link may look like a token.
    "link": lambda path, **query: escape(link(path, **query)),
    "named": lambda values: [(value, of_cause(value)) for value in values],
    "ROWS": ROWS,
    "LAST_PAGE": LAST_PAGE,
    "MAX_NOTE": MAX_NOTE,
}


def for_a_page(message: object) -> str:
    """Without an error's hint, and with times and any commands set as a page sets them."""
    text = message.message if isinstance(message, YoufeedError) else str(message)
    return _TIME.sub(r"\1 \2 UTC", _COMMAND.sub(r"“\1”", text))


def of_cause(cause: str) -> str:
    """Also of a poll's outcome."""
    return _CAUSES.get(cause) or cause.replace("_", " ").capitalize()


_templates.filters |= {
    "verbatim": escape,
    "counted": count,
    "typed_duration": write_duration,
    "bound": bound_in_words,
    "worded": for_a_page,
    "cause": of_cause,
}


def operator(call: Call) -> Operator:
    return Operator(Via.DASHBOARD, call.text("note"))


def window(call: Call) -> Window:
    page = min(max(call.number("page"), 1), LAST_PAGE)
    return Window(call.text("q"), ROWS, (page - 1) * ROWS)


def page(call: Call, template: str, status: int = 200, **values: Any) -> web.Response:
    if call.problem:
        status = problems.document(call.problem, call.db.now())["status"]
    notice = _NOTICE.text(call.request)
    html = _templates.get_template(template).render(
        call=call,
        window=window(call),
        at_page=lambda page: escape(call.request.rel_url.update_query(page=page)),
        now=call.db.now(),
        key=sessions.form_key(call.session) if call.session else "",
        notice=notice[1:],
        secret=_SECRET.text(call.request),
        is_warning=notice.startswith("!"),
        **values,
    )
    response = pages.html(html, status)
    for flash in (_NOTICE, _SECRET):
        flash.clear(call.request, response)
    return response


def done(
    call: Call, path: str, notice: str, *, warning: bool = False, secret: str = ""
) -> web.Response:
    """The answer to a form: what it did, or with `warning` what stands in its way."""
    response = pages.go_to(path)
    notice = without_tokens(for_a_page(notice.strip()))
    _NOTICE.send(response, ("!" if warning else ".") + notice)
    if secret:
        _SECRET.send(response, secret, is_https=call.client.is_https)
    return response


def download(body: bytes, name: str, content_type: str) -> web.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=body, content_type=content_type, charset="utf-8", headers=headers)


_COMMAND = re.compile(r"`([^`]*)`")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)Z")
_CAUSES: dict[str, str] = {
    Cause.DNS: "Name not found",
    Cause.CONNECTION: "No connection",
    Cause.TLS: "Bad certificate or TLS",
    Cause.UNAUTHORIZED: "Credentials wanted (401)",
    Cause.FORBIDDEN: "Forbidden (403)",
    Cause.NOT_FOUND: "Not found (404)",
    Cause.GONE: "Gone (410)",
    Cause.THROTTLED: "Too many requests (429)",
    Cause.LEGAL: "Legal block (451)",
    Cause.UNAVAILABLE: "Unavailable (503)",
    Cause.HTTP_ERROR: "HTTP error",
    Cause.CHALLENGE: "Browser challenge",
    Cause.DISALLOWED: "Disallowed by robots.txt",
    Cause.ROBOTS_UNAVAILABLE: "robots.txt unavailable",
}
