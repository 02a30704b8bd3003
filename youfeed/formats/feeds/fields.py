"""An XML element's children by name, with namespaces kept apart.

The feed's own vocabulary has no prefix. A known extension gets its usual prefix whatever the
document calls it, and an unknown one is left out, so that none can displace an entry's fields.
"""

from collections.abc import Iterable
from functools import lru_cache

from youfeed.formats.markup import Element, text_of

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
