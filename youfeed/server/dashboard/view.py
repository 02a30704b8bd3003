"""What a page's handler is given: the request's values, and the ways to answer it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiohttp import web
from markupsafe import Markup, escape
from yarl import URL

from youfeed.admin.rules.figures import bound_in_words
from youfeed.admin.types import MAX_NOTE, Operator, Via
from youfeed.db.paging import Window
from youfeed.display import count, printable
from youfeed.errors import DatabaseUnavailable, YoufeedError
from youfeed.feeds import MOST_BROWSED
from youfeed.server import pages, problems, sessions
from youfeed.server.dashboard import wording
from youfeed.server.services import DB, SETTINGS
from youfeed.units import write_duration
from youfeed.urls import without_tokens
from youfeed.users.accounts import Session

ROWS = 50
LAST_PAGE = MOST_BROWSED // ROWS
_NOTICE = pages.Flash("youfeed_notice")
_SECRET = pages.Flash("youfeed_secret")
# What the API has named may have spaces at its ends, and must stay within reach.
_EXACT = ("user", "owner", "name")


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


class View:
    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.app = request.app
        self.db = request.app[DB]
        self.settings = request.app[SETTINGS]
        self.session: Session | None = None
        self.form: Mapping[str, str] = {}
        self.upload = b""
        # What a form ran into, for the page that shows it again.
        self.problem: YoufeedError | None = None

    def value(self, name: str) -> str:
        """From the form, or else from the address."""
        text = self.form.get(name, self.request.query.get(name, ""))
        return printable(text if name in _EXACT else text.strip())

    def number(self, name: str) -> int:
        text = self.value(name)
        return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0

    @property
    def operator(self) -> Operator:
        return Operator(Via.DASHBOARD, self.value("note"))

    @property
    def window(self) -> Window:
        page = min(max(self.number("page"), 1), LAST_PAGE)
        return Window(self.value("q"), ROWS, (page - 1) * ROWS)

    def at_page(self, page: int) -> Markup:
        return escape(self.request.rel_url.update_query(page=page))

    def page(self, template: str, status: int = 200, **values: Any) -> web.Response:
        if self.problem:
            status = problems.document(self.problem, self.db.now())["status"]
        notice = _NOTICE.text(self.request)
        html = _templates.get_template(template).render(
            view=self,
            now=self.db.now(),
            key=sessions.form_key(self.session) if self.session else "",
            notice=notice[1:],
            secret=_SECRET.text(self.request),
            is_warning=notice.startswith("!"),
            **values,
        )
        response = pages.html(html, status)
        for flash in (_NOTICE, _SECRET):
            flash.clear(self.request, response)
        return response

    def done(
        self, path: str, notice: str, *, warning: bool = False, secret: str = ""
    ) -> web.Response:
        """The answer to a form: what it did, or with `warning` what stands in its way."""
        response = pages.go_to(path)
        notice = without_tokens(wording.for_a_page(notice.strip()))
        _NOTICE.send(response, ("!" if warning else ".") + notice)
        if secret:
            _SECRET.send(response, secret, is_https=sessions.client_of(self.request).is_https)
        return response


VIEW = web.RequestKey("view", View)
Page = Callable[[View], Awaitable[web.StreamResponse]]


class Routes(list[web.RouteDef]):
    def get(self, path: str, *, form_on: Page | None = None) -> Callable[[Page], Page]:
        return self._adding("GET", path, form_on)

    def post(self, path: str, *, form_on: Page | None = None) -> Callable[[Page], Page]:
        """After a failure, the page `form_on` shows the form again with what was typed."""
        return self._adding("POST", path, form_on)

    def _adding(self, method: str, path: str, form_on: Page | None) -> Callable[[Page], Page]:
        def add(handler: Page) -> Page:
            async def handle(request: web.Request) -> web.StreamResponse:
                view = request[VIEW]
                try:
                    return await handler(view)
                except YoufeedError as error:
                    if not form_on or isinstance(error, DatabaseUnavailable):
                        raise
                    view.problem = error
                    return await form_on(view)

            self.append(web.route(method, path, handle))
            return handler

        return add


def download(body: bytes, name: str, content_type: str) -> web.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=body, content_type=content_type, charset="utf-8", headers=headers)
