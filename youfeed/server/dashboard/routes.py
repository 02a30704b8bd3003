"""The operator's pages and forms."""

from collections.abc import Mapping
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler

from youfeed import feeds, fetch, users
from youfeed.admin import actions, reports
from youfeed.admin.types import Scope
from youfeed.errors import YoufeedError
from youfeed.feeds import State
from youfeed.server import access, pages, problems, sessions
from youfeed.server.dashboard import charts
from youfeed.server.services import AUDITOR, DB, FOLLOWING, METRICS, SETTINGS
from youfeed.server.tasks import TASKS
from youfeed.urls import Url, parse_host
from youfeed.users import ADMIN
from youfeed.users.accounts import Session, TooManyAttempts, WrongPassword

_ROWS = 50
_HEADLINES = 12
_FORM: web.RequestKey[Mapping[str, str]] = web.RequestKey("form")
_SESSION = web.RequestKey("session", Session)

routes = web.RouteTableDef()


async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Lets in those who are signed in, and shows errors as pages."""
    try:
        if request.method == "POST":
            request[_FORM] = await sessions.read_form(request)
        if scope := await access.scope_of(request):
            access.require(Scope.ADMIN, scope)
        elif request.path != "/sign-in":
            if not (session := await sessions.OPERATOR.session(request)):
                return _sign_in_form()
            request[_SESSION] = session
            if request.method == "POST":
                sessions.check_form_key(session, _field(request, "key"))
        return await handler(request)
    except YoufeedError as error:
        status = problems.document(error, request.app[DB].now())["status"]
        return _page(request, "error.html", status, message=str(error))


@routes.post("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    try:
        session = await sessions.sign_in_operator(request, _field(request, "token"))
    except WrongPassword:
        return _sign_in_form("That is not the token.")
    except TooManyAttempts as error:
        return _sign_in_form(str(error), 429)
    response = pages.go_to("/")
    sessions.OPERATOR.give(request, response, session)
    return response


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    response = pages.go_to("/")
    await sessions.OPERATOR.end(request, response)
    return response


@routes.get("/")
async def overview(request: web.Request) -> web.Response:
    db = request.app[DB]
    span = "day" if request.query.get("span") == "day" else "hour"
    await request.app[METRICS].save()
    latest, _ = await users.timeline(db, users.Query(), _HEADLINES)
    sources = await feeds.listing(db, feeds.Filter(ids=[entry.feed_id for entry in latest]))
    return _page(
        request,
        "overview.html",
        report=await reports.status(db, request.app[SETTINGS]),
        span=span,
        charts=await charts.activity(db, span),
        entries=latest,
        sources={feed.id: feed.title or feed.url for feed in sources},
        troubled=await _listed(request, feeds.Filter(troubled=True), _HEADLINES),
        holds=(await feeds.held_hosts(db))[:_ROWS],
    )


@routes.get("/feeds")
async def feed_list(request: web.Request) -> web.Response:
    state = next((state for state in State if state == request.query.get("state")), None)
    after = request.query.get("after", "")
    start = int(after) if after.isascii() and after.isdigit() and len(after) < 19 else 0
    listed = await _listed(request, feeds.Filter(state=state), _ROWS + 1, start)
    return _page(
        request,
        "feeds.html",
        feeds=listed[:_ROWS],
        has_more=len(listed) > _ROWS,
        state=state,
        states=list(State),
    )


@routes.get("/feeds/{feed}")
async def feed_page(request: web.Request) -> web.Response:
    db = request.app[DB]
    feed = await reports.show(db, request.match_info["feed"])
    latest, _ = await users.timeline(db, users.Query(feed_id=feed["id"]), _HEADLINES)
    return _page(request, "feed.html", feed=feed, host=Url.parse(feed["url"]).host, entries=latest)


@routes.get("/hosts/{host}")
async def host_page(request: web.Request) -> web.Response:
    db, host = request.app[DB], parse_host(request.match_info["host"])
    requests = await fetch.logged_requests(db, host)
    return _page(
        request,
        "host.html",
        host=host,
        holds=await feeds.held_hosts(db, host),
        feeds=await _listed(request, feeds.Filter(host=host), _ROWS),
        summary=await fetch.traffic(db, host),
        requests=requests[: -_ROWS - 1 : -1],
    )


@routes.post("/add")
async def add(request: web.Request) -> web.Response:
    source = _field(request, "url")
    with request.app[TASKS].place_for(source):
        followed = await request.app[FOLLOWING].follow(ADMIN, source)
    return pages.go_to(f"/feeds/{followed.feed.id}")


@routes.post("/check")
async def check_url(request: web.Request) -> web.Response:
    source = _field(request, "url")
    with request.app[TASKS].place_for(source):
        result = await request.app[AUDITOR].check(source, fresh=True)
    return _page(request, "check.html", result=result)


@routes.post("/resume")
async def resume(request: web.Request) -> web.Response:
    db = request.app[DB]
    feed = await feeds.resolve(db, _field(request, "feed"))
    await actions.resume(db, feeds.Filter(ids=[feed.id]))
    return pages.go_to(f"/feeds/{feed.id}")


@routes.post("/block")
async def block(request: web.Request) -> web.Response:
    purge = bool(_field(request, "purge"))
    result = await actions.block(request.app[DB], _field(request, "host"), purge=purge)
    return pages.go_to(f"/hosts/{quote(result.host)}")


@routes.post("/unblock")
async def unblock(request: web.Request) -> web.Response:
    result = await actions.unblock(request.app[DB], _field(request, "host"))
    return pages.go_to(f"/hosts/{quote(result.host)}")


async def _listed(
    request: web.Request, which: feeds.Filter, limit: int, after: int = 0
) -> list[feeds.Summary]:
    db = request.app[DB]
    return await users.named(
        db, None, (await feeds.browse(db, which, feeds.Order.OLDEST, limit, after=after)).rows
    )


def _field(request: web.Request, name: str) -> str:
    return request[_FORM].get(name, "")


def _page(request: web.Request, template: str, status: int = 200, **values: object) -> web.Response:
    now = request.app[DB].now()
    key = sessions.form_key(request[_SESSION]) if _SESSION in request else ""
    return pages.response(pages.render(template, now=now, key=key, **values), status)


def _sign_in_form(complaint: str = "", status: int = 401) -> web.Response:
    response = pages.response(pages.render("sign_in.html", complaint=complaint), status)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
