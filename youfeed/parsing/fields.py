"""An XML element's children by name, and an entry's attachments among them.

The feed's own vocabulary has no prefix. A known extension gets its usual prefix whatever the
document calls it, and an unknown one is left out, so that none can displace an entry's fields.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from youfeed.parsing.boilerplate import PICTURE_ELEMENT
from youfeed.parsing.images import Picture, in_html, is_picture, pixels
from youfeed.parsing.markup import Element, local_name, text_of
from youfeed.parsing.patterns import pattern
from youfeed.parsing.types import Attachment

_PREFIXES = {
    "w3.org/2005/atom": "atom",
    "purl.org/atom/ns": "atom",
    "purl.org/dc/elements/1.0": "dc",
    "purl.org/dc/elements/1.1": "dc",
    "purl.org/dc/terms": "dcterms",
    "purl.org/rss/1.0/modules/content": "content",
    "purl.org/rss/1.0/modules/syndication": "sy",
    "purl.org/rss/1.0": "",
    "my.netscape.com/rdf/simple/0.9": "",
    "backend.userland.com/rss2": "",
    "search.yahoo.com/mrss": "media",
    "video.search.yahoo.com/mrss": "media",
    "rssboard.org/media-rss": "media",
    "itunes.com/dtds/podcast-1.0.dtd": "itunes",
    "rssnamespace.org/feedburner/ext/1.0": "feedburner",
    "webfeeds.org/rss/1.0": "webfeeds",
    "prismstandard.org/namespaces/basic/2.0": "prism",
    "google.com/schemas/sitemap-news/0.9": "news",
}
_USUAL_PREFIXES = frozenset(_PREFIXES.values()) - {""}


class Fields:
    def __init__(self, parent: Element, own_namespace: str) -> None:
        self.own_namespace = own_namespace
        self._children: dict[str, list[Element]] = {}
        for child in parent:
            name = name_of(str(child.tag), own_namespace)
            # A usual prefix is still meant as usual when its namespace is misspelt.
            if name.startswith("unknown:") and child.prefix in _USUAL_PREFIXES:
                name = f"{child.prefix}:{name.partition(':')[2]}"
            self._children.setdefault(name, []).append(child)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._children)

    def all(self, *names: str) -> list[Element]:
        found: list[Element] = []
        for name in names:
            if name in self._children:
                found += self._children[name]
        return found

    def has(self, names: Iterable[str]) -> bool:
        return not self._children.keys().isdisjoint(names)

    def texts(self, *names: str) -> list[str]:
        found = []
        for name in names:
            for child in self._children.get(name, ()):
                if text := text_of(child):
                    found.append(text)
        return found

    def text(self, *names: str) -> str:
        texts = self.texts(*names)
        return texts[0] if texts else ""

    def inside(self, name: str) -> list["Fields"]:
        if name not in self._children:
            return []
        return [Fields(child, self.own_namespace) for child in self._children[name] if len(child)]


def namespace_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[0][1:]


@lru_cache(maxsize=1024)
def name_of(tag: str, own_namespace: str) -> str:
    namespace, _, name = tag.lstrip("{").rpartition("}")
    if namespace in ("", own_namespace):
        return name.lower()  # An undeclared prefix is still part of the name, as we want it.
    spelling = namespace.lower().partition("://")[2].removeprefix("www.").rstrip("/#")
    prefix = _PREFIXES.get(spelling, "unknown")
    return f"{prefix}:{name.lower()}" if prefix else name.lower()


_MEDIA_RSS = ("media:content", "media:thumbnail")
_ADDRESS = pattern(r"(?:https?:)?/.+|[^\s/]+(?:/[^\s/]+){2,}")


def recordings(fields: Fields) -> list[str]:
    return [
        _address(element)
        for element in _enclosures(fields)
        if element.get("type", "").lower().startswith(("audio/", "video/"))
    ]


def attachments(fields: Fields, groups: list[Fields]) -> list[Attachment]:
    """The files that may be sound or video."""
    elements = _enclosures(fields)
    for source in (fields, *groups):
        elements += source.all("media:content")
    return [
        Attachment(_address(element), kind, element.get("length") or element.get("fileSize", ""))
        for element in elements
        if not (kind := element.get("type", "")).startswith("image/")
    ]


def icons(channel: Fields, root: Fields) -> list[str]:
    """Square ones first. RSS 1.0 has its <image> beside the channel."""
    square = channel.all("icon", "atom:icon", "webfeeds:icon")
    others = channel.all("itunes:image", "logo", "atom:logo", "webfeeds:logo")
    return [*map(_address, [*square, *channel.all("image"), *root.all("image"), *others][:10])]


def pictures(fields: Fields, groups: list[Fields]) -> list[Picture]:
    """The candidates, best first."""
    found = [_picture(element) for element in _enclosures(fields) if _holds_a_picture(element)]
    if groups or fields.has(_MEDIA_RSS):
        contents, thumbnails = _media_rss([fields, *groups])
        found = [*contents, *found, *thumbnails]
    for place in fields.all(*_other_places(fields.names[:100])):
        # Some hold a list of sizes.
        for picture in _widest_first(list(islice(place.iter(), 10))):
            if "<" in picture.url:
                found += in_html(picture.url)
            elif _ADDRESS.fullmatch(picture.url) or is_picture(picture.url, ""):
                found.append(picture)
    return found


@lru_cache(maxsize=256)
def _other_places(names: tuple[str, ...]) -> list[str]:
    """Thumbnails last. Cached, because a feed's entries have the same elements."""
    places = [name for name in names if name not in _MEDIA_RSS and PICTURE_ELEMENT.match(name[:60])]
    return sorted(places, key=lambda name: "thumb" in name)


def _media_rss(sources: list[Fields]) -> tuple[list[Picture], list[Picture]]:
    """The pictures and the thumbnails."""
    contents = [e for source in sources for e in source.all("media:content")]
    nested = [f for source in sources for f in source.inside("media:content")]
    thumbnails = [e for source in (*sources, *nested) for e in source.all("media:thumbnail")]
    return _widest_first(list(filter(_holds_a_picture, contents))), _widest_first(thumbnails)


def _enclosures(fields: Fields) -> list[Element]:
    links = [link for link in fields.all("link", "atom:link") if link.get("rel") == "enclosure"]
    return fields.all("enclosure") + links


def _holds_a_picture(element: Element) -> bool:
    if element.get("medium") == "image" or element.get("type", "").startswith("image/"):
        return True
    kind = element.get("type") or element.get("medium")
    if not kind and local_name(element) == "content":
        return True  # Newspapers leave out the type; a recording is told by its file name.
    return is_picture(_address(element), kind or "")


def _address(element: Element) -> str:
    address = element.get("url") or element.get("href") or element.get("src")
    return (address or element.findtext("{*}url") or element.text or "").strip()


def _picture(element: Element) -> Picture:
    # Feeds write 0 for a size that they do not know.
    width, height = pixels(element.get("width")), pixels(element.get("height"))
    return Picture(_address(element), width or None, height or None)


def _widest_first(elements: list[Element]) -> list[Picture]:
    return sorted(map(_picture, elements), key=lambda picture: -(picture.width or 0))
