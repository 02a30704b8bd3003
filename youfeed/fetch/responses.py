"""What a response's status and headers mean, and which validators to keep and send."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from http import HTTPStatus

from youfeed.errors import Cause, FetchError
from youfeed.fetch.types import Validators
from youfeed.parsing.dates import parse_date
from youfeed.parsing.pages import looks_like_html
from youfeed.urls import Url

Headers = Mapping[str, str]  # With names in lower case.

MAX_REDIRECTS = 10
REDIRECTS = frozenset({301, 302, 303, 307, 308})
# Some servers answer 304 for ever, whatever they publish.
TRUST_IN_304 = timedelta(days=7)
_SENDABLE = re.compile(r"[\t\x20-\x7e\x80-\xff]{1,4096}")

_DIRECTIVE = re.compile(r'([\w-]+)(?:\s*=\s*("[^"]*"|[^\s,;]*))?')
_LONGEST_DELTA = 2**31
_ERRORS = {
    401: (Cause.UNAUTHORIZED, "it needs credentials, which go in its address"),
    403: (Cause.FORBIDDEN, "ask its webmaster to let our bot in"),
    404: (Cause.NOT_FOUND, "check the address"),
    410: (Cause.GONE, "it has been removed for good"),
    451: (Cause.LEGAL, "it is withheld for legal reasons"),
}
_CHALLENGE_HEADERS = {
    "cf-mitigated": "Cloudflare",
    "x-amzn-waf-action": "AWS WAF",
    "x-vercel-mitigated": "Vercel",
    "sg-captcha": "SiteGround",
}
# Only marks that a challenge page has and an ordinary page behind the same firewall has not.
_CHALLENGE_MARKS = {
    "Cloudflare": rb"_cf_chl_opt|cf-browser-verification|<title>\s*just a moment"
    rb"|<title>\s*attention required! \| cloudflare",
    "DataDome": rb"captcha-delivery\.com",
    "Imperva": rb"incapsula incident id|<title>\s*pardon our interruption",
    "Sucuri": rb"sucuri_cloudproxy_js",
    "Anubis": rb'id="anubis_challenge"',
    "SiteGround": rb"/\.well-known/sgcaptcha",
    "HUMAN": rb'id="px-captcha"',
    "a firewall": rb"<title>\s*(?:checking your browser|ddos-guard|one moment, please"
    rb"|bot verification|human verification|are you a (?:robot|human)\W*<)",
}


def problem(url: Url, status: int, headers: Headers, body: bytes) -> FetchError | None:
    """What is wrong with a final response that did not ask for a pause, if anything."""
    if firewall := challenger(headers, body):
        message = (
            f"{url} answered {status} with a browser challenge from {firewall}, not a plain ban: "
            "ask its webmaster to allow-list our bot."
        )
        return FetchError(Cause.CHALLENGE, message, status=status)
    if 200 <= status < 300 or status == 304:
        return None
    cause, advice = _ERRORS.get(status, (Cause.HTTP_ERROR, "the fault is on the site's side"))
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    return FetchError(cause, f"{url} answered {status}{phrase}: {advice}.", status=status)


def challenger(headers: Headers, body: bytes) -> str | None:
    for name, firewall in _CHALLENGE_HEADERS.items():
        if headers.get(name, "").lower() in ("challenge", "captcha"):
            return firewall
    if looks_like_html(body):
        start = body[:32_768].lower()
        return next((f for f, marks in _CHALLENGE_MARKS.items() if re.search(marks, start)), None)
    return None


def asks_for_a_pause(status: int, headers: Headers) -> bool:
    return status == 429 or (status == 503 and "retry-after" in headers)


def retry_after(headers: Headers, now: datetime) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", value):
        return float(value)
    # The longer of the waits by the server's clock and by ours, as either may be wrong.
    return _seconds_until(value, min(_date(headers, now), now))


def cache_lifetime(headers: Headers, now: datetime) -> float:
    """RFC 9111, 4.2: for how much longer the response is fresh, to a private cache."""
    control = {
        name.lower(): value.strip('"')
        for name, value in reversed(_DIRECTIVE.findall(headers.get("cache-control", "")))
    }
    # With a list of header names, no-cache is about those alone.
    if "no-store" in control or control.get("no-cache") == "":
        return 0
    if "max-age" not in control and "expires" not in headers:
        return 0
    date = _date(headers, now)
    if "max-age" in control:
        lifetime = _delta_seconds(control["max-age"])
    else:
        lifetime = min(_seconds_until(headers["expires"], date) or 0, _LONGEST_DELTA)
    # Date counts whole seconds, so it is up to one behind.
    apparent_age = int((now - date).total_seconds())
    age = max(_delta_seconds(headers.get("age", "").partition(",")[0]), apparent_age)
    return max(lifetime - age, 0)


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


def _delta_seconds(text: str) -> float:
    return min(float(text), _LONGEST_DELTA) if re.fullmatch(r"[0-9]+", text.strip()) else 0


def _date(headers: Headers, now: datetime) -> datetime:
    return parse_date(headers.get("date", "")) or now


def _seconds_until(date: str, since: datetime) -> float | None:
    if re.search(r"\b(?:2[1-9]|[3-9][0-9])[0-9]{2} [0-9]{2}:", date):
        return float("inf")  # A year so far off that parse_date takes it for a placeholder.
    moment = parse_date(date) if date else None
    return None if moment is None else max((moment - since).total_seconds(), 0)


def _kept(headers: Headers, name: str) -> str | None:
    value = headers.get(name, "")
    return value if _SENDABLE.fullmatch(value) else None
