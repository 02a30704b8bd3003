"""What a web page says about itself and its feeds."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_to_unicode

from youfeed.display import printable
from youfeed.parsing import images, text
from youfeed.parsing.links import absolute
from youfeed.parsing.patterns import pattern
from youfeed.parsing.signals import read_signals
from youfeed.parsing.types import Picture

MAX_BYTES = 2 * 2**20
# The HTML parser's time grows with the square of the nesting.
_MAX_TAGS = 30_000
# It also copies unclosed formatting into each later paragraph. So the elements that we do not
# read become one that holds nothing, and a drawing becomes one whose content is not parsed.
_UNREAD = pattern(
    r"<(/?)(?!(?:a|audio|base|body|head|html|iframe|img|link|meta|noscript|script|source|style"
    r"|template|textarea|title|video)[\s/>])(?:(svg(?=[\s>])(?![^<>]*/>))|[a-z][^\s/<>]*+)",
    re.IGNORECASE,
)
_FEED_TYPE = pattern(
    r"(?:application|text)/(?:x[-.])?(?:(?:rss|atom|rdf)(?:\+xml)?|xml|(?:feed\+)?json)\b"
)
_NOT_A_FEED = pattern(r"/wp-json/|oembed|sitemap", re.IGNORECASE)
_FEED_ADDRESS = pattern(
    r"(?<![a-z])(?:rss2?|atom|feeds?|feedrss|rssfeeds?)(?![a-z])|\.xml(?:\?|$)|feedburner\.com",
    re.IGNORECASE,
)
_FEED_LABEL = pattern(r"\b(?:rss|atom|feeds?)\b", re.IGNORECASE)
_IMAGE_TAGS = (
    *("og:image", "og:image:secure_url", "og:image:url"),
    *("twitter:image", "twitter:image:src"),
)
# The usual size of an icon that states none.
_ICON_SIDES = {"icon": 32, "apple-touch-icon": 180, "apple-touch-icon-precomposed": 180}
_LINK_HEADER = pattern(r"<([^<>]*)>((?:[^,<\"]|\"(?:[^\"\\]|\\.)*+\")*+)")
_PARAMETER = pattern(r"(?<![\w*])([\w*]++)\s*+=\s*+(?:\"((?:[^\"\\]|\\.)*+)\"|([^;\s]*))")
# The HTML standard's "declarative refresh". A wait of a minute or more only reloads the news.
_REFRESH = pattern(
    r"""\s*+(?:0*+[1-5]?[0-9]|0++)(?:\.[0-9]*+)?(?:\s*+[;,]|\s)\s*+(?:url\s*+=\s*+)?"""
    r"""(?:"([^"]*+)|'([^']*+)|(.*+))""",
    re.IGNORECASE,
)
_SUBRESOURCES = "img[src], script[src], iframe[src], audio[src], video[src], source[src]"


class Link(NamedTuple):
    url: str
    label: str = ""
    relations: tuple[str, ...] = ()
    media_type: str = ""

    @property
    def announces_a_feed(self) -> bool:
        typed = "alternate" in self.relations and _FEED_TYPE.match(self.media_type)
        return bool(typed or "feed" in self.relations) and not _NOT_A_FEED.search(self.url)


@dataclass(frozen=True, slots=True)
class WebPage:
    title: str
    # The name and content of each <meta>.
    meta: list[tuple[str, str]]
    links: list[Link]
    feed_anchors: list[Link]
    image_url: str | None
    icon_url: str | None
    insecure_resources: list[str]
    # Where it sends a browser on to, by <meta http-equiv="refresh">.
    refresh_url: str | None

    def signals(self, header: str, token: str) -> tuple[str, ...]:
        """Of its X-Robots-Tag header, and of its <meta> for all bots or for ours."""
        own = (
            " ".join(tag.split()) for name, tag in self.meta if name in ("robots", token.lower())
        )
        return read_signals("\n".join([header, *own]), token)

    def link(self, relation: str) -> str | None:
        return next((link.url for link in self.links if relation in link.relations), None)


def read_page(body: bytes, url: str, content_type: str | None = None) -> WebPage:
    # As a browser decodes it. selectolax would heed neither the header nor undeclared Latin-1.
    _, markup = html_to_unicode(content_type, body[:MAX_BYTES], url=url)
    markup = "<".join(markup.split("<", _MAX_TAGS)[:_MAX_TAGS])
    tree = LexborHTMLParser(_UNREAD.sub(_flattened, markup))

    def attributes(selector: str) -> list[dict[str, str]]:
        return [{k: v or "" for k, v in node.attributes.items()} for node in tree.css(selector)]

    base = next((absolute(tag["href"], url) for tag in attributes("base[href]")), None) or url
    named = [
        (name.strip().lower(), tag["content"].strip())
        for tag in attributes("meta[content]")
        for name in (tag.get("property"), tag.get("name"))
        if name and tag["content"].strip()
    ]
    links = [
        _link(address, tag)
        for tag in attributes("link[href]")
        if (address := absolute(_without_feed_scheme(tag["href"]), base))
    ]
    pictures = (Picture(v) for wanted in _IMAGE_TAGS for name, v in named if name == wanted)
    resources = [tag["src"] for tag in attributes(_SUBRESOURCES)]
    resources += [link.url for link in links if "stylesheet" in link.relations]
    title = tree.css_first("title")
    return WebPage(
        title=text.from_plain(title.text(), 200) if title else "",
        meta=named,
        links=links,
        feed_anchors=_feed_anchors(tree, base),
        image_url=images.first_real(pictures, base),
        icon_url=_icon(attributes("link[rel][href]"), base),
        insecure_resources=[r for r in resources if r.strip().lower().startswith("http://")],
        refresh_url=_refresh_url(attributes("meta[http-equiv][content]"), base),
    )


def read_link_header(value: str, url: str) -> list[Link]:
    """RFC 8288.

    Not aiohttp's `ClientResponse.links`: it takes a ">" in a quoted title for the end of the
    address, misses `REL`, and lets one bad address raise for the whole header.
    """
    return [
        _link(address, _parameters(rest))
        for reference, rest in _LINK_HEADER.findall(value[:16_000])
        if (address := absolute(reference, url))
    ]


def looks_like_html(body: bytes) -> bool:
    start = body[:2048].lower()
    is_feed = re.search(rb"<(?:rss|feed|rdf:rdf|urlset|sitemapindex)\b", start)
    return not is_feed and bool(re.search(rb"<(?:!doctype html|html|head|body|title)\b", start))


def _icon(tags: list[dict[str, str]], base: str) -> str | None:
    """The largest that the page names."""
    icons = []
    for tag in tags:
        sides = [_ICON_SIDES[name] for name in tag["rel"].lower().split() if name in _ICON_SIDES]
        if sides and (address := absolute(tag["href"], base)):
            stated = re.findall(r"\b([0-9]{1,4})[xX]", tag.get("sizes", ""))
            icons.append((max(map(int, stated), default=sides[0]), address))
    return max(icons, key=lambda icon: icon[0])[1] if icons else None


def _refresh_url(tags: list[dict[str, str]], base: str) -> str | None:
    refreshes = (tag for tag in tags if tag["http-equiv"].strip().lower() == "refresh")
    match = next((_REFRESH.match(tag["content"]) for tag in refreshes), None)
    return absolute(match[1] or match[2] or match[3], base) if match else None


def _flattened(tag: re.Match[str]) -> str:
    return f"<{tag[1]}{'noembed' if tag[2] else 'wbr'}"


def _parameters(written: str) -> dict[str, str]:
    # Section 3.3: of a repeated parameter, the first counts.
    return {
        name.lower(): re.sub(r"\\(.)", r"\1", quoted) or bare.strip("'")
        for name, quoted, bare in reversed(_PARAMETER.findall(printable(written)))
    }


def _link(address: str, attributes: dict[str, str]) -> Link:
    return Link(
        address,
        text.from_plain(attributes.get("title", ""), 200),
        tuple(attributes.get("rel", "").lower().replace(",", " ").split()),
        attributes.get("type", "").strip().lower(),
    )


def _feed_anchors(tree: LexborHTMLParser, base: str) -> list[Link]:
    anchors = []
    for node in tree.css("a[href]"):
        reference = node.attributes.get("href") or ""
        labels = [node.text(), *(node.attributes.get(name) for name in ("title", "aria-label"))]
        labels += [image.attributes.get("alt") for image in node.css("img")]
        label = text.from_plain(" ".join(filter(None, labels)), 200)
        # A long label that mentions feeds is a headline about them.
        named = len(label) <= 40 and _FEED_LABEL.search(label)
        if (named or _FEED_ADDRESS.search(reference)) and not reference.startswith("#"):
            address = absolute(_without_feed_scheme(reference), base)
            if address and not _NOT_A_FEED.search(address):
                anchors.append(Link(address, label))
    return anchors


def _without_feed_scheme(reference: str) -> str:
    return re.sub(r"^\s*feed:(?=//|https?:)", "", reference)
