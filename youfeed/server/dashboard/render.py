"""How the dashboard answers, and the values that all its forms and lists share."""

from typing import Any

from aiohttp import web
from markupsafe import Markup, escape
from yarl import URL

from youfeed.admin.rules.figures import bound_in_words
from youfeed.admin.types import MAX_NOTE, Operator, Via
from youfeed.db.paging import Window
from youfeed.display import count
from youfeed.feeds import MOST_BROWSED
from youfeed.server import pages, problems, sessions
from youfeed.server.context import Call
from youfeed.server.dashboard import wording
from youfeed.units import write_duration
from youfeed.urls import without_tokens

ROWS = 50
LAST_PAGE = MOST_BROWSED // ROWS
_NOTICE = pages.Flash("youfeed_notice")
_SECRET = pages.Flash("youfeed_secret")


def link(path: str, **query: object) -> str:
    return str(URL(path).with_query({name: str(value) for name, value in query.items() if value}))


def _without_secrets(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return without_tokens(str(value)) if is_text else value


_templates = pages.environment("youfeed.server.dashboard")
# Every value passes here, so no page can show a token by oversight. A form's own value, which
# must come back whole, is marked `verbatim`.
_templates.finalize = _without_secrets
_templates.globals |= {
    # Verbatim, as a user's name in a link may look like a token.
    "link": lambda path, **query: escape(link(path, **query)),
    "named": lambda values: [(value, wording.of_cause(value)) for value in values],
    "ROWS": ROWS,
    "LAST_PAGE": LAST_PAGE,
    "MAX_NOTE": MAX_NOTE,
}
_templates.filters |= {
    "verbatim": escape,
    "counted": count,
    "typed_duration": write_duration,
    "bound": bound_in_words,
    "worded": wording.for_a_page,
    "cause": wording.of_cause,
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
    notice = without_tokens(wording.for_a_page(notice.strip()))
    _NOTICE.send(response, ("!" if warning else ".") + notice)
    if secret:
        _SECRET.send(response, secret, is_https=call.client.is_https)
    return response


def download(body: bytes, name: str, content_type: str) -> web.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=body, content_type=content_type, charset="utf-8", headers=headers)
