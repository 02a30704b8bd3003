"""One request to the page: who is reading, what they sent, and how to answer them."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from aiohttp import web
from multidict import MultiDict
from yarl import URL

from youfeed import users
from youfeed.db.database import Database
from youfeed.display import printable
from youfeed.errors import NotFound, YoufeedError
from youfeed.server import pages, problems, sessions
from youfeed.server.me import languages, messages
from youfeed.server.public.bot_page import language
from youfeed.server.services import DB, SETTINGS
from youfeed.users.accounts import Session
from youfeed.users.rules.names import SEPARATOR

HOME = "/me"
# Where a form may send the browser afterwards: nowhere but to our own pages.
_OWN_ADDRESS = re.compile(r"/me(?:/[a-z0-9/-]*)?(?:[?#][!-~]{0,4000})?")


@dataclass
class Visit:
    request: web.Request
    session: Session | None = None
    form: MultiDict[str] = field(default_factory=MultiDict)
    upload: bytes = b""
    _counts: users.Counts | None = None

    @property
    def db(self) -> Database:
        return self.request.app[DB]

    @property
    def user(self) -> str:
        assert self.session, "the guard lets only the sign-in form through without one"
        return self.session.user

    def text(self, name: str) -> str:
        """A value of the path, of a form or of the query, on one line."""
        given = self.form if self.request.method == "POST" else self.request.query
        value = self.request.match_info.get(name) or given.get(name, "")
        return printable(" ".join(value.split()))

    def numbers(self, name: str) -> list[int]:
        words = self.text(name).split()
        if not all(re.fullmatch("[0-9]{1,18}", word) for word in words):
            raise NotFound(f"{name} is not an id.")
        return list(map(int, words))

    def number(self, name: str) -> int:
        if len(found := self.numbers(name)) != 1:
            raise NotFound(f"{name} is not an id.")
        return found[0]

    @property
    def here(self) -> str:
        """The page that the reader is on, which for a form is the page that it came from."""
        is_form = self.request.method == "POST"
        address = self.form.get("back", "") if is_form else self.request.raw_path
        if not _OWN_ADDRESS.fullmatch(address):
            return HOME
        return address if is_form else str(URL(address).without_query_params("done"))

    async def counts(self) -> users.Counts:
        self._counts = self._counts or await users.counts(self.db, self.user)
        return self._counts

    async def page(
        self, template: str, error: YoufeedError | None = None, **values: object
    ) -> web.Response:
        """With the masthead and its counts."""
        return self.bare_page(template, 200, error, counts=await self.counts(), **values)

    def bare_page(
        self, template: str, status: int = 200, error: YoufeedError | None = None, **values: object
    ) -> web.Response:
        """It needs no database. An `error` is said at the top, and sets the status."""
        lang, now = language(None, self.request.headers.get("Accept-Language")), self.db.now()
        translate = languages.translations(lang).gettext
        done = messages.DONE.get(str(values.pop("done", self.request.query.get("done"))))
        problem = problems.document(error, now) if error else {}
        # A public name may lead into the reader's own network, where nothing has a certificate
        # for it. An operator who allows private networks may have pictures there.
        is_https_only = not self.request.app[SETTINGS].allow_networks
        shared = {
            "picture_url": lambda url: (
                re.sub("(?i)^http:", "https:", url) if is_https_only else url
            ),
            "now": now,
            "path": self.request.path,
            "section": self.text("folder").partition(SEPARATOR)[0],
            "here": self.here,
            "key": self.session and sessions.form_key(self.session),
            "counts": None,
            "done": done and translate(done),
            "complaint": error and translate(messages.complaint(error)),
        }
        text = languages.templates(lang).get_template(template).render(shared | values)
        schemes = "https:" if is_https_only else "https: http:"
        response = pages.html(text, problem.get("status", status), pictures=schemes)
        response.headers.update({"Content-Language": lang, "Vary": "Accept-Language"})
        if "retry_after" in problem:
            response.headers["Retry-After"] = str(problem["retry_after"])
        return response


VISIT = web.RequestKey("visit", Visit)
Handler = Callable[[Visit], Awaitable[web.Response]]


class Routes(list[web.RouteDef]):
    """A table of routes whose handlers are given the visit."""

    def get(self, path: str) -> Callable[[Handler], Handler]:
        return self._adder("GET", path)

    def post(self, path: str) -> Callable[[Handler], Handler]:
        return self._adder("POST", path)

    def _adder(self, method: str, path: str) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            async def handle(request: web.Request) -> web.Response:
                return await handler(request[VISIT])

            self.append(web.route(method, HOME + path, handle))
            return handler

        return add
