"""Conditional requests: which validators to send, and which to keep."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

from youfeed.fetch.rules.responses import Headers
from youfeed.fetch.types import Validators

# Some servers answer 304 for ever, whatever they publish.
TRUST_IN_304 = timedelta(days=7)
_SENDABLE = re.compile(r"[\t\x20-\x7e\x80-\xff]{1,4096}")


def conditions(validators: Validators, now: datetime) -> dict[str, str]:
    if validators.read_whole_at and now - validators.read_whole_at >= TRUST_IN_304:
        return {}
    headers = {"If-None-Match": validators.etag, "If-Modified-Since": validators.last_modified}
    return {name: value for name, value in headers.items() if value}


def after_feed(headers: Headers, body_hash: int, now: datetime) -> Validators:
    return Validators(_kept(headers, "etag"), _kept(headers, "last-modified"), body_hash, now)


def after_304(validators: Validators, headers: Headers, now: datetime) -> Validators:
    return replace(
        after_failure(validators, now),
        etag=_kept(headers, "etag") or validators.etag,
        last_modified=_kept(headers, "last-modified") or validators.last_modified,
    )


def after_partial_feed(validators: Validators, now: datetime) -> Validators:
    """The new validators would vouch for entries that we never received."""
    return replace(after_failure(validators, now), body_hash=None)


def after_failure(validators: Validators, now: datetime) -> Validators:
    """One request a week goes without validators, whatever its answer."""
    return validators if conditions(validators, now) else replace(validators, read_whole_at=now)


def _kept(headers: Headers, name: str) -> str | None:
    value = headers.get(name, "")
    return value if _SENDABLE.fullmatch(value) else None
