"""Sessions as browsers hold them, and forms that only our own pages can send."""

import hmac
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl

from aiohttp import web
from multidict import MultiDict

from youfeed.display import size
from youfeed.errors import FormatError
from youfeed.server.clients import Client
from youfeed.server.problems import Refusal
from youfeed.server.routing import MAX_JSON_BODY, read_body
from youfeed.server.services import DB, DOORWAY, SETTINGS, TOKEN
from youfeed.units import DAY
from youfeed.users import accounts
from youfeed.users.accounts import Kind, Session, WrongPassword


@dataclass(frozen=True)
class Cookie:
    kind: Kind
    name: str
    path: str
    same_site: str

    async def session(self, request: web.Request) -> Session | None:
        if not (token := request.cookies.get(self.name)):
            return None
        return await find(request, self.kind, token)

    def give(self, request: web.Request, response: web.StreamResponse, session: Session) -> None:
        response.set_cookie(
            self.name,
            session.token,
            max_age=400 * DAY,  # The most that browsers allow: the server says when it ends.
            path=self.path,
            httponly=True,
            samesite=self.same_site,
            secure=client_of(request).is_https,
        )

    async def end(self, request: web.Request, response: web.StreamResponse) -> None:
        if session := await self.session(request):
            await accounts.sign_out(request.app[DB], session, request.app[TOKEN])
        response.del_cookie(self.name, path=self.path)


OPERATOR = Cookie(Kind.OPERATOR, "youfeed_session", "/", "Strict")
# Lax, so that a link to the page from elsewhere opens it. No GET changes anything.
READER = Cookie(Kind.READER, "youfeed_reader", "/me", "Lax")


def client_of(request: web.Request) -> Client:
    return Client.of(request, request.app[SETTINGS].trusted_proxies)


async def find(request: web.Request, kind: Kind, token: str) -> Session | None:
    """An unknown token counts as no guess: its holder must get the 401 that asks to sign in."""
    app = request.app
    with app[DOORWAY].line_of(client_of(request)):
        return await accounts.find_session(app[DB], kind, token, app[TOKEN])


async def sign_in(request: web.Request, kind: Kind, user: str, password: str) -> Session:
    """A reader's or an app's. Raises WrongPassword, or a refusal after many of those."""

    async def as_trimmed_or_typed() -> Session:
        if user != user.strip():  # A slip, unless the API has named a user so.
            with suppress(WrongPassword):
                return await accounts.sign_in(request.app[DB], kind, user.strip(), password)
        return await accounts.sign_in(request.app[DB], kind, user, password)

    return await _attempt(request, as_trimmed_or_typed())


async def sign_in_operator(request: web.Request, given: str) -> Session:
    app = request.app
    return await _attempt(request, accounts.sign_in_operator(app[DB], given, app[TOKEN]))


async def _attempt(request: web.Request, signing_in: Awaitable[Session]) -> Session:
    doorway, client = request.app[DOORWAY], client_of(request)
    try:
        with doorway.line_of(client):
            return await signing_in
    except WrongPassword:
        await doorway.passwords.count(client)
        raise


def has_bearer(request: web.Request) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and _same(given.strip(), request.app[TOKEN])


async def read_form(request: web.Request, limit: int = MAX_JSON_BODY) -> MultiDict[str]:
    refuse_cross_site(request)
    body = await read_body(request, limit)
    return MultiDict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


async def read_upload(request: web.Request, limit: int) -> tuple[MultiDict[str], bytes]:
    """A form with a file, and that file. Only for one who is signed in, as it may be large."""
    refuse_cross_site(request)
    try:
        parts = await request.clone(client_max_size=limit).post()
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(413, "body_too_large", f"The file may be at most {size(limit)}.") from None
    except Exception:  # aiohttp has no one error for a malformed upload, and even asserts.
        raise FormatError("The upload is cut off or malformed.") from None
    form, upload = MultiDict[str](), b""
    for name, value in parts.items():
        if isinstance(value, str):
            form.add(name, value)
        elif isinstance(value, web.FileField):
            with value.file as file:
                upload = file.read()
    return form, upload


def refuse_cross_site(request: web.Request) -> None:
    """This covers the sign-in form too, which has no session and so no key."""
    if site := request.headers.get("Sec-Fetch-Site"):
        is_ours = site in ("same-origin", "none")
    else:
        origin = request.headers.get("Origin")
        is_ours = origin is None or origin.partition("://")[2] == request.host
    if not is_ours:
        raise Refusal(403, "cross_site", "This form was sent from another site.")


def form_key(session: Session) -> str:
    """A value for a session's forms that another site cannot know."""
    return hmac.new(session.token.encode(), b"form", "sha256").hexdigest()


def check_form_key(session: Session, given: str) -> None:
    if not _same(given, form_key(session)):
        raise Refusal(403, "cross_site", "This form has expired: load its page again.")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
