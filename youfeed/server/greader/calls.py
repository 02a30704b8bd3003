"""What an app sends with a call, and the plain text that it gets for an answer."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from urllib.parse import parse_qsl

from aiohttp import web
from multidict import MultiDict

from youfeed.errors import OverLimit, UsageError
from youfeed.server.greader import ids
from youfeed.server.problems import Document
from youfeed.server.routing import H, read_body
from youfeed.threads import compute
from youfeed.users.accounts import Session

API = "/reader/api/0"
# In one request or answer: bare ids, and items with their contents.
MAX_IDS = 50_000
MAX_ITEMS = 10_000
# Room for MAX_IDS in their longest spelling.
MAX_BODY = 4 * 2**20
_MAX_FIELDS = 2 * MAX_IDS
_LARGE_BODY = 128 * 1024


class Routes(web.RouteTableDef):
    def call(self, path: str) -> Callable[[H], H]:
        """Apps disagree on which calls are a GET and which a POST, so each is both."""

        def register(handler: H) -> H:
            for method in ("GET", "POST"):
                self.route(method, path)(handler)
            return handler

        return register


class Form:
    """The fields of the body and of the query, as one. Apps send many that mean nothing here."""

    def __init__(self, fields: MultiDict[str], body: bytes) -> None:
        self._fields = fields
        # For the one call whose body is a file.
        self.body = body

    @classmethod
    async def read(cls, request: web.Request, limit: int) -> "Form":
        body = await read_body(request, limit)
        query = request.rel_url.raw_query_string.encode(errors="replace")
        fields = await compute(partial(_parse, body, query), is_heavy=len(body) > _LARGE_BODY)
        return cls(fields, body)

    def get(self, name: str) -> str:
        return self._fields.get(name, "")

    def required(self, name: str) -> str:
        if not (value := self.get(name)):
            raise UsageError(f"The field {name} is missing.")
        return value

    def all(self, name: str, most: int) -> list[str]:
        values = self._fields.getall(name, [])
        if len(values) > most:
            message = f"The field {name} may be given at most {most:,} times in this call."
            raise OverLimit("too_many_values", message)
        return values

    def number(self, name: str) -> int | None:
        """Zero and less are how apps say "none"."""
        if not (whole := re.fullmatch(r"(-?[0-9]{1,20})(?:\.[0-9]*)?", self.get(name) or "0")):
            raise UsageError(f"The field {name} must be a number of at most 20 digits.")
        return max(int(whole[1]), 0) or None

    def time(self, name: str) -> datetime | None:
        return ids.to_time(number) if (number := self.number(name)) else None

    def entry_ids(self, most: int) -> list[int]:
        return [ids.to_entry_id(text) for text in self.all("i", most)]


FORM = web.RequestKey("form", Form)
SESSION = web.RequestKey("session", Session)


def ok(status: int = 200) -> web.Response:
    return web.Response(text="OK", status=status)


def failure(problem: Document) -> web.Response:
    """Apps show the body to their user, and know a 400 but no 422."""
    status = 400 if problem["status"] == 422 else problem["status"]
    headers = {"Retry-After": str(problem["retry_after"])} if "retry_after" in problem else {}
    if status == 401:
        headers |= {"WWW-Authenticate": "GoogleLogin", "X-Reader-Google-Bad-Token": "true"}
    return web.Response(text=problem["detail"], status=status, headers=headers)


def _parse(body: bytes, query: bytes) -> MultiDict[str]:
    text = b"&".join((body, query)).decode(errors="replace")
    try:
        return MultiDict(parse_qsl(text, max_num_fields=_MAX_FIELDS))
    except ValueError:
        message = f"A call may have at most {_MAX_FIELDS:,} fields."
        raise OverLimit("too_many_values", message) from None
