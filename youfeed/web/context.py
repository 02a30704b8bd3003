"""What every guard and handler is given: one request, who sent it, and the process's services."""

import re
from collections.abc import Awaitable, Callable
from functools import cached_property

from aiohttp import web
from multidict import MultiDict

from youfeed.accounts.credentials import Session
from youfeed.admin.keys import KeyChecker
from youfeed.app import App
from youfeed.display import printable
from youfeed.errors import NotFound, YoufeedError
from youfeed.scheduler import Scheduler
from youfeed.web.clients import Client, Doorway
from youfeed.web.overload import LoadShedder, Traffic
from youfeed.web.routing import Route
from youfeed.web.tasks import BackgroundTasks
from youfeed.web.watcher import Watcher

_ID = re.compile("[0-9]{1,18}")


class Server:
    """What a process keeps between requests."""

    def __init__(self, app: App, scheduler: Scheduler, token: str) -> None:
        self.app = app
        self.scheduler = scheduler
        self.token = token
        self.keys = KeyChecker(app.db)
        self.doorway = Doorway()
        self.shedder = LoadShedder(app.metrics)
        self.tasks = BackgroundTasks(app.db)
        self.watcher = Watcher(app.db)


class Call:
    def __init__(self, server: Server, request: web.Request, route: Route) -> None:
        self.server = server
        self.request = request
        self.route = route
        self.app = server.app
        self.db = server.app.db
        self.settings = server.app.settings
        # The guard sets these three.
        self.session: Session | None = None
        self.form = MultiDict[str]()
        self.upload = b""
        # What a form ran into, for the page that shows it again.
        self.problem: YoufeedError | None = None

    @cached_property
    def client(self) -> Client:
        return Client.of(self.request, self.settings.trusted_proxies)

    @property
    def user(self) -> str:
        assert self.session, "a guard lets only its sign-in form through without one"
        return self.session.user

    def exact(self, name: str, default: str = "") -> str:
        """A value of the path, or else of the form, or else of the query."""
        given = self.form.get(name, self.request.query.get(name, default))
        return self.request.match_info.get(name) or given

    def text(self, name: str) -> str:
        """As a person may have typed it: trimmed, and on one line."""
        return printable(" ".join(self.exact(name).split()))

    def name(self, field: str) -> str:
        """Not trimmed, as what the API has named with spaces must stay within reach."""
        return printable(self.exact(field))

    def number(self, name: str) -> int:
        """Zero if it is none."""
        return int(text) if _ID.fullmatch(text := self.text(name)) else 0

    def ids(self, name: str) -> list[int]:
        if not all(map(_ID.fullmatch, words := self.text(name).split())):
            raise NotFound(f"{name} is not an id.")
        return list(map(int, words))

    def id(self, name: str) -> int:
        if len(found := self.ids(name)) != 1:
            raise NotFound(f"{name} is not an id.")
        return found[0]

    async def in_turn(
        self, work: "Guard", user: str | None = None, *, is_timed: bool = True
    ) -> web.StreamResponse:
        """For a guard, once it knows who calls: strangers must not take up the places."""
        traffic = self.route.traffic or Traffic.of(self.request)
        return await self.server.shedder.serve(lambda: work(self), traffic, user, is_timed=is_timed)


# Runs the route's handler for a call that may come in, and answers or raises for any other.
Guard = Callable[[Call], Awaitable[web.StreamResponse]]
