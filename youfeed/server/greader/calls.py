"""What an app sends with a call, and the plain text that it gets for an answer."""

import re
from datetime import datetime
from functools import partial
from urllib.parse import parse_qsl

from aiohttp import web
from multidict import MultiDict

from youfeed.errors import OverLimit, UsageError
from youfeed.server.context import Call
from youfeed.server.greader import ids
from youfeed.server.problems import Document
from youfeed.server.routing import read_body
from youfeed.threads import compute

API = "/reader/api/0"
# Apps disagree on which calls are a GET and which a POST.
EITHER = "GET POST"
# In one request or answer: bare ids, and items with their contents.
MAX_IDS = 50_000
MAX_ITEMS = 10_000
# Room for MAX_IDS in their longest spelling.
MAX_BODY = 4 * 2**20
_MAX_FIELDS = 2 * MAX_IDS
_LARGE_BODY = 128 * 1024


async def read(call: Call, limit: int) -> None:
    """The fields of the body and of the query, as one. Apps send many that mean nothing here."""
    # For the one call whose body is a file.
    call.upload = body = await read_body(call.request, limit)
    query = call.request.rel_url.raw_query_string.encode(errors="replace")
    call.form = await compute(partial(_parse, body, query), is_heavy=len(body) > _LARGE_BODY)


def required(call: Call, name: str) -> str:
    if not (value := call.exact(name)):
        raise UsageError(f"The field {name} is missing.")
    return value


def values(call: Call, name: str, most: int) -> list[str]:
    given = call.form.getall(name, [])
    if len(given) > most:
        message = f"The field {name} may be given at most {most:,} times in this call."
        raise OverLimit("too_many_values", message)
    return given


def number(call: Call, name: str) -> int | None:
    """Zero and less are how apps say "none"."""
    if not (whole := re.fullmatch(r"(-?[0-9]{1,20})(?:\.[0-9]*)?", call.exact(name) or "0")):
        raise UsageError(f"The field {name} must be a number of at most 20 digits.")
    return max(int(whole[1]), 0) or None


def time(call: Call, name: str) -> datetime | None:
    return ids.to_time(given) if (given := number(call, name)) else None


def entry_ids(call: Call, most: int) -> list[int]:
    return [ids.to_entry_id(text) for text in values(call, "i", most)]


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
