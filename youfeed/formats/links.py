"""The links that we hand to readers: absolute, http(s), and free of trackers."""

import re
from urllib.parse import quote, unquote, urljoin

from youfeed.formats.text import without_cdata
from youfeed.urls import MAX_URL_LENGTH

_ABSOLUTE = re.compile(r"(https?)://(?:[^/?#]*@)?([\w\[][^/?#\s\\<>\"@]*)([/?#].*)?", re.IGNORECASE)
# Nearly every link is, and then needs none of the repairs.
_FLAWLESS = re.compile(r"https?://\w[\w.-]{0,250}+(?::\d{1,5})?/[\w/.,~%?=+-]{0,1700}+", re.ASCII)
_UNSAFE = re.compile('[\x00-\x20\x7f-\x9f"<>\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]')
_ESCAPED_AMPERSAND = re.compile(r"&(?:amp;|#0*38;|#x26;)+")
# A domain with no scheme. Only endings that no folder is likely to have.
_BARE_DOMAIN = re.compile(
    r"www\.|(?:[a-z0-9-]++\.)+(?:com|org|net|info|eu|it|de|fr|es|nl|uk|br|ch)/"
)
# A template put the site's address, or a scheme, before a link that had one already.
_SECOND_SCHEME = re.compile(r"https?://[^/?#]*?(?=https?://)")
_MISSING_SLASH = re.compile(r"^(https?)(?::/(?=[\w-]++\.[\w.-]++/)|//)")
_LAST_SLASH = re.compile(r"/(?=[?#]|$)")
_TRACKER = re.compile(
    r"(?:utm_\w+|mtm_\w+|pk_(?:campaign|kwd|source|medium|content)|at_(?:medium|campaign|custom\d)"
    r"|ns_(?:mchannel|source|campaign|linkname|fee)|fbclid|gclid|gclsrc|dclid|gbraid|wbraid"
    r"|msclkid|yclid|twclid|ttclid|igshid|srsltid|mc_cid|mc_eid|_ga|_gl|_hsenc|_hsmi|mkt_tok"
    r"|xtor|wt_mc|wt_zmc|wt\.mc_id|cmpid|ocid|ncid|vero_id|vero_conv|oly_anon_id|oly_enc_id"
    r"|hsa_\w+|__hs(?:tc|sc|fp)|gad_source|fb_(?:action_ids|action_types|ref|source)|mibextid"
    r"|li_fat_id|_openstat|__twitter_impression|ml_subscriber\w*|piwik_(?:campaign|kwd))(?:=|$)"
    r"|(?:ref|from|source|src)=rss[\w-]*$",
    re.IGNORECASE,
)


def absolute(reference: str | None, base: str) -> str | None:
    """An http(s) address as written, but for what would be unsafe in a page or a terminal."""
    if reference and _FLAWLESS.fullmatch(reference):
        return reference
    link = (reference or "").strip()
    if not link or link == "#" or len(link) > 2 * MAX_URL_LENGTH:
        return None
    if not link.isprintable():
        link = re.sub(r"[\t\r\n]\s*|[\u200b\ufeff]", "", link)
    if "&" in link:
        link = _ESCAPED_AMPERSAND.sub("&", link)
    if not link.startswith(("https://", "http://")):
        link = _MISSING_SLASH.sub(r"\1://", without_cdata(link).strip())
        try:
            link = urljoin(base, f"//{link}" if _BARE_DOMAIN.match(link) else link)
        except ValueError:
            return None
    elif link.count("://") > 1 and (first := _SECOND_SCHEME.match(link)):
        link = link[first.end() :]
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
    rest = unquote(match[3] or "")
    if "?" in rest or "#" in rest:
        return host + _LAST_SLASH.sub("", rest, 1)
    return host + rest.removesuffix("/")
