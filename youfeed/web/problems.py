"""Every error as an RFC 9457 problem document."""

import math
from datetime import datetime
from http import HTTPStatus
from typing import Any

from aiohttp import web

from youfeed.accounts.credentials import WrongPassword
from youfeed.db.database import TooSlow
from youfeed.display import FOREVER, to_json
from youfeed.errors import (
    UNREACHABLE,
    DatabaseUnavailable,
    FetchError,
    NotFound,
    OurTrouble,
    YoufeedError,
)
from youfeed.fetch.failures import REMEMBERED, Remembered

MEDIA_TYPE = "application/problem+json"
_AFTER_AN_OUTAGE = 5
_STATUSES: dict[type, int] = {WrongPassword: 401, TooSlow: 503}

Document = dict[str, Any]


class Refusal(YoufeedError):
    """An error that only HTTP knows."""

    def __init__(self, status: int, code: str, detail: str, retry_after: int | None = None):
        super().__init__(detail)
        self.status = status
        self.code = code
        self.retry_after = retry_after


def document(error: YoufeedError, now: datetime) -> Document:
    status, retry_after = _STATUSES.get(type(error), 422), None
    if isinstance(error, Refusal):
        status, retry_after = error.status, error.retry_after
    elif isinstance(error, NotFound):
        status = 404
    elif isinstance(error, DatabaseUnavailable | OurTrouble):
        status, retry_after = 503, _AFTER_AN_OUTAGE
    elif error.retry_at and error.retry_at != FOREVER:
        retry_after = max(math.ceil((error.retry_at - now).total_seconds()), 1)
    elif isinstance(error, FetchError) and (
        error.cause in UNREACHABLE or (error.status or 0) >= 500
    ):
        retry_after = REMEMBERED.seconds
    memory = error.memory.in_seconds(now) if isinstance(error, Remembered) else {}
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": str(error),
        "code": error.code,
        **memory,
    } | ({"retry_after": retry_after} if retry_after else {})


def retry_header(problem: Document) -> dict[str, str]:
    return {"Retry-After": str(problem["retry_after"])} if "retry_after" in problem else {}


def response(problem: Document) -> web.Response:
    headers = retry_header(problem)
    if problem["status"] == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return web.Response(
        status=problem["status"],
        body=to_json(problem).encode(errors="replace"),
        content_type=MEDIA_TYPE,
        headers=headers,
    )


def crash() -> Refusal:
    return Refusal(500, "internal_error", "youfeed failed on this request: see its log.")
