"""What a response's status and headers mean."""

import re
from collections.abc import Mapping
from datetime import datetime
from http import HTTPStatus

from youfeed.errors import Cause, FetchError
from youfeed.formats.dates import parse_date
from youfeed.formats.pages import looks_like_html
from youfeed.urls import Url

Headers = Mapping[str, str]  # With names in lower case.

REDIRECTS = frozenset({301, 302, 303, 307, 308})
PERMANENT_REDIRECTS = frozenset({301, 308})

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
    if re.search(r"\b(?:2[1-9]|[3-9][0-9])[0-9]{2} [0-9]{2}:", value):
        return float("inf")  # A year so far off that parse_date takes it for a placeholder.
    return _seconds_until(value, headers, now)


def cache_lifetime(headers: Headers, now: datetime) -> float:
    """RFC 9111, 4.2: for how much longer the response counts as fresh."""
    control = headers.get("cache-control", "").lower()
    if "no-cache" in control or "no-store" in control:
        return 0
    if max_age := re.search(r'(?<![\w-])max-age="?([0-9]+)', control):
        age = re.fullmatch(r"[0-9]{1,9}", headers.get("age", ""))
        return max(min(float(max_age[1]), 1e9) - (int(age[0]) if age else 0), 0)
    return _seconds_until(headers.get("expires", ""), headers, now) or 0


def _seconds_until(date: str, headers: Headers, now: datetime) -> float | None:
    moment = parse_date(date) if date else None
    if moment is None:
        return None
    # The longer of the waits by the server's clock and by ours, as either may be wrong.
    earlier = min(parse_date(headers.get("date", "")) or now, now)
    return max((moment - earlier).total_seconds(), 0)
