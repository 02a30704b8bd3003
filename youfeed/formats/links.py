"""The links that we hand to readers: absolute, http(s), and free of trackers."""

import re
from urllib.parse import quote, unquote, urljoin

from youfeed.urls import MAX_URL_LENGTH

_ABSOLUTE = re.compile(r"(https?)://(?:[^/?#]*@)?([\w\[][^/?#\s\\<>\"@]*)([/?#].*)?", re.IGNORECASE)
_UNSAFE = re.compile('[\x00-\x20\x7f-\x9f"<>\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]')
_TRACKER = re.compile(
    r"(?:utm_\w+|mtm_\w+|pk_(?:campaign|kwd|source|medium|content)|at_(?:medium|campaign|custom\d)"
    r"|ns_(?:mchannel|source|campaign|linkname|fee)|fbclid|gclid|gclsrc|dclid|gbraid|wbraid"
    r"|msclkid|yclid|twclid|ttclid|igshid|srsltid|mc_cid|mc_eid|_ga|_gl|_hsenc|_hsmi|mkt_tok"
    r"|xtor|wt_mc|wt\.mc_id|cmpid|ocid|ncid|vero_id|oly_anon_id|oly_enc_id)(?:=|$)"
    r"|(?:ref|from|source|src)=rss[\w-]*$",
    re.IGNORECASE,
)


def absolute(reference: str | None, base: str) -> str | None:
    """An http(s) address as written, but for what would be unsafe in a page or a terminal."""
    link = re.sub(r"[\t\r\n]", "", reference or "").strip().replace("&amp;", "&")
    if not link:
        return None
    if not link.startswith(("https://", "http://")):
        try:
            link = urljoin(base, f"//{link}" if link.startswith("www.") else link)
        except ValueError:
            return None
    match = _ABSOLUTE.fullmatch(link)
    if not match:
        return None
    link = f"{match[1].lower()}://{match[2]}{match[3] or ''}"
    link = _UNSAFE.sub(lambda unsafe: quote(unsafe[0], errors="ignore"), link)
    return link if len(link) <= MAX_URL_LENGTH else None


def without_trackers(link: str) -> str:
    if "?" not in link and "#" not in link:
        return link
    rest, hash_sign, fragment = link.partition("#")
    address, _, query = rest.partition("?")
    parameters = query.split("&")
    kept = [parameter for parameter in parameters if not _TRACKER.match(parameter)]
    if len(kept) < len(parameters):
        rest = f"{address}?{'&'.join(kept)}" if any(kept) else address
    return rest if "=" in fragment and _TRACKER.match(fragment) else rest + hash_sign + fragment


def comparable(link: str) -> str:
    """What stays the same when a link moves to https, loses its www or gains a tracker."""
    match = _ABSOLUTE.fullmatch(without_trackers(link))
    if not match:
        return link
    host = match[2].lower().removeprefix("www.").removesuffix(":443").removesuffix(":80")
    return host + re.sub(r"/(?=[?#]|$)", "", unquote(match[3] or ""), count=1)
