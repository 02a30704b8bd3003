"""Who may come in: a bearer token anywhere, and on the dashboard also a signed cookie."""

import hmac
import time

from aiohttp import web

from youfeed.server.services import TOKEN
from youfeed.units import HOUR

COOKIE = "youfeed_session"
_LIFETIME = 12 * HOUR


def is_token(request: web.Request, given: str) -> bool:
    return _same(given.strip(), request.app[TOKEN])


def has_bearer(request: web.Request) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and is_token(request, given)


def start(request: web.Request, response: web.StreamResponse) -> None:
    """The cookie is its own expiry, signed: it does not hold the token, and dies with it."""
    expiry = str(int(time.time() + _LIFETIME))
    response.set_cookie(
        COOKIE,
        f"{expiry}.{_signed(request, f'session {expiry}')}",
        max_age=_LIFETIME,
        httponly=True,
        samesite="Strict",
        secure=request.headers.get("X-Forwarded-Proto") == "https",
    )


def is_signed_in(request: web.Request) -> bool:
    expiry, _, signature = request.cookies.get(COOKIE, "").partition(".")
    return _same(signature, _signed(request, f"session {expiry}")) and int(expiry) > time.time()


def form_key(request: web.Request) -> str:
    """A value for forms that another site cannot know."""
    return _signed(request, f"form {request.cookies.get(COOKIE, '')}")


def has_form_key(request: web.Request, given: str) -> bool:
    return _same(given, form_key(request))


def is_cross_site(request: web.Request) -> bool:
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host


def _signed(request: web.Request, text: str) -> str:
    return hmac.new(
        request.app[TOKEN].encode(), text.encode(errors="replace"), "sha256"
    ).hexdigest()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
