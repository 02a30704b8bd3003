"""Findings on how a response arrived: access, technique and security."""

from collections.abc import Iterator
from datetime import datetime

from youfeed.audit.types import Finding, error, info, warning
from youfeed.display import count, duration, iso, relative, size
from youfeed.errors import HOLDS, PAUSES, REFUSALS, Cause, FetchError
from youfeed.fetch.rules.responses import cache_lifetime
from youfeed.fetch.types import Response
from youfeed.units import FOREVER
from youfeed.urls import Url

_SLOW = 2
_LARGE = 2**20
_WORTH_COMPRESSING = 1400
_EXPIRING_DAYS = 21


def of_failure(failure: FetchError) -> Finding:
    if failure.cause is Cause.DISALLOWED:
        return error("robots-disallowed", f"{failure} Allow our token there to have it read.")
    if failure.cause in REFUSALS and failure.cause is not Cause.CHALLENGE:
        return error("blocked", str(failure))
    if failure.cause in (*HOLDS, *PAUSES) and failure.cause is not Cause.OPTED_OUT:
        is_passing = failure.retry_at not in (None, FOREVER)
        end = f" until {iso(failure.retry_at)}" if failure.retry_at and is_passing else ""
        return error("host-paused", f"{failure} None of its feeds is polled{end}.")
    return error(failure.code.replace("_", "-"), str(failure))


def of_robots_age(url: Url, fetched_at: datetime, now: datetime) -> Finding:
    return info(
        "robots-age",
        f"The verdict is by our copy of robots.txt from {iso(fetched_at)}, "
        f"{relative(fetched_at, now)}: `youfeed robots --refresh {url.origin}` reads it again.",
    )


def of_redirects(response: Response) -> Iterator[Finding]:
    if response.redirects:
        chain = " → ".join(f"{url} ({status})" for url, status in response.redirects)
        remedy = "publish the last address" if response.moved_to else "use 301 if it is for good"
        yield warning("redirect", f"It redirects: {chain} → {response.url}; {remedy}.")


def of_technique(response: Response, now: datetime) -> Iterator[Finding]:
    took, length = f"{response.duration * 1000:.0f} ms", size(len(response.body))
    if response.duration > _SLOW:
        yield warning("slow-response", f"It took {took}: serve it from a cache.")
    else:
        yield info("response-time", f"It answered in {took}.")
    if len(response.body) > _LARGE:
        yield warning("large-response", f"It is {length}: list fewer entries, or only summaries.")
    else:
        yield info("size", f"It is {length}, and {size(response.wire_bytes)} on the wire.")
    if "content-encoding" not in response.headers and len(response.body) > _WORTH_COMPRESSING:
        yield warning("no-compression", "It is sent uncompressed: turn on gzip for its type.")
    if lifetime := cache_lifetime(response.headers, now):
        yield info("cache-hint", f"Its headers call it fresh for {duration(round(lifetime))}.")
    else:
        yield info("no-cache-hint", "It gives no lifetime: Cache-Control: max-age slows pollers.")


def of_conditional_get(second: Response | None) -> Finding:
    """`second` is the answer to a request with the validators, or None if there were none."""
    if second is None:
        return warning(
            "no-conditional-get",
            "It has no ETag or Last-Modified, so every poll downloads it whole: send either.",
        )
    if second.status != 304:
        return warning(
            "no-conditional-get",
            f"A request with its own validators got {second.status} and not 304: make the "
            "server honour If-None-Match and If-Modified-Since.",
        )
    return info("conditional-get", "A conditional request gets 304.")


def of_security(response: Response, now: datetime) -> Iterator[Finding]:
    if response.url.scheme != "https":
        yield warning("no-https", "It is served over plain http: serve it over https.")
        return
    if expires := response.certificate_expires:
        days = (expires - now).days
        message = f"Its certificate expires in {count(days, 'day')}, at {iso(expires)}"
        if days < _EXPIRING_DAYS:
            yield warning("certificate-expiring", f"{message}: renew it.")
        else:
            yield info("certificate", f"{message}.")
    if "max-age" not in response.headers.get("strict-transport-security", "").lower():
        yield info("no-hsts", "It has no HSTS: send Strict-Transport-Security with a max-age.")
