"""The keys under which a handler finds the services that it uses."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from youfeed.admin.keys import KeyChecker
from youfeed.audit.check import Auditor
from youfeed.db.database import Database
from youfeed.feeds import Mover
from youfeed.feeds.discovery import Discovery
from youfeed.fetch.signer import Signer
from youfeed.metrics import Metrics
from youfeed.polling.types import Result
from youfeed.polling.websub import WebSub
from youfeed.scheduler import Scheduler
from youfeed.server.clients import Doorway
from youfeed.server.overload import LoadShedder
from youfeed.settings import Settings
from youfeed.users.erasure import UserData
from youfeed.users.following import Following

SETTINGS = web.AppKey("settings", Settings)
DB = web.AppKey("db", Database)
METRICS = web.AppKey("metrics", Metrics)
SCHEDULER = web.AppKey("scheduler", Scheduler)
FOLLOWING = web.AppKey("following", Following)
USER_DATA = web.AppKey("user data", UserData)
DISCOVERY = web.AppKey("discovery", Discovery)
AUDITOR = web.AppKey("auditor", Auditor)
MOVER = web.AppKey("mover", Mover)
POLL_FEED: web.AppKey[Callable[[int], Awaitable[Result | None]]] = web.AppKey("poll feed")
WEBSUB = web.AppKey("websub", WebSub)
SIGNER: web.AppKey[Signer | None] = web.AppKey("signer")
KEYS = web.AppKey("keys", KeyChecker)
TOKEN = web.AppKey("token", str)
SHEDDER = web.AppKey("shedder", LoadShedder)
DOORWAY = web.AppKey("doorway", Doorway)
