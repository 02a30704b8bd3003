"""One extractor for RSS 0.9x, 1.0 and 2.0 and for Atom, which feeds mix freely."""

import html
import re
from collections.abc import Iterator
from functools import partial

from lxml import etree

from youfeed.formats.feeds.fields import Fields, name_of, namespace_of
from youfeed.formats.feeds.raw import Item, Markup, RawEntry, RawFeed, Text
from youfeed.formats.images import Picture, is_picture, pixels
from youfeed.formats.links import absolute
from youfeed.formats.markup import Element, Tree, local_name, text_of
from youfeed.model import Hints, digest
from youfeed.words import DAY, HOUR, MINUTE

ROOTS = "rss|feed|rdf|channel"
RECORDS = "item|entry"

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_RDF_ABOUT = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}about"
_TITLES = ("title", "atom:title", "dc:title", "media:title", "itunes:title")
_BODIES = (
    *("description", "summary", "atom:summary", "content:encoded", "content", "atom:content"),
    *("dc:description", "media:description", "itunes:summary", "itunes:subtitle"),
)
_DATES = (
    *("pubdate", "published", "issued", "atom:published", "dc:date", "dcterms:issued"),
    *("dcterms:created", "created", "date", "updated", "modified", "atom:updated"),
    "dcterms:modified",
)
_PERIODS = {
    "hourly": HOUR,
    "daily": DAY,
    "weekly": 7 * DAY,
    "monthly": 30 * DAY,
    "yearly": 365 * DAY,
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def read(tree: Tree, url: str) -> RawFeed | None:
    root = tree.root
    is_atom = local_name(root) == "feed"
    channel = next((child for child in root if local_name(child) == "channel"), root)
    own = namespace_of(channel)
    fields = Fields(channel, own)
    elements = list(_items(root, own))
    if not elements and not fields.all("title", "link", "id", "description", "updated"):
        return None
    # RFC 4287, 4.2.1: an Atom entry with no author has its feed's.
    inherited = _authors(fields) if is_atom else []
    links = _links(fields)
    return RawFeed(
        format="Atom" if is_atom else "RSS",
        items=[
            Item(
                digest(etree.tostring(element, encoding="utf-8", with_tail=False)),
                partial(_entry, element, own, url, inherited),
            )
            for element in elements
        ],
        title=next(iter(_texts(fields, "title", "dc:title")), None),
        site_url=next(iter(links.get("alternate", ())), None),
        language=fields.text("language", "dc:language") or root.get(_XML_LANG, ""),
        hub_url=next(iter(links.get("hub", ())), None),
        self_url=next(iter(links.get("self", ())), None),
        hints=_hints(fields),
        repairs=tree.repairs,
        complete=tree.complete,
    )


def _items(root: Element, own: str) -> Iterator[Element]:
    # At any depth, because an unclosed tag leaves the next item inside the one before.
    for element in root.iter("{*}item", "{*}entry", "{*}Item", "{*}ITEM"):
        parent = element.getparent()
        is_ours = name_of(str(element.tag), own) in ("item", "entry", "atom:entry")
        in_extension = parent is not None and name_of(str(parent.tag), own).startswith("unknown:")
        if is_ours and (parent is root or not in_extension):
            yield element


def _entry(element: Element, own: str, url: str, inherited_authors: list[str]) -> RawEntry:
    fields = Fields(element, own)
    groups = list(fields.inside("media:group"))
    guid = fields.text("guid", "id", "atom:id") or element.get(_RDF_ABOUT)
    links = _links(fields)
    return RawEntry(
        base=absolute(element.base, url) or url,
        guid=guid,
        links=[
            *fields.texts("feedburner:origlink"),
            *links.get("alternate", ()),
            *([guid] if guid and _is_permalink(guid, fields) else ()),
            # A podcast's episode may have no page but its recording.
            *(e.get("url", "") for e in fields.all("enclosure") if _is_recording(e)),
        ],
        titles=[text for source in (fields, *groups) for text in _texts(source, *_TITLES)],
        bodies=[text for source in (fields, *groups) for text in _texts(source, *_BODIES)],
        authors=_authors(fields) or inherited_authors,
        dates=fields.texts(*_DATES),
        pictures=_pictures(fields, groups),
    )


def _links(fields: Fields) -> dict[str, list[str]]:
    """Addresses by relation. RSS's own <link> counts as an alternate, and comes first."""
    found: dict[str, list[str]] = {}
    elements = fields.all("link", "atom:link")
    for link in sorted(elements, key=lambda link: "html" not in link.get("type", "html")):
        if address := link.get("href") or text_of(link):
            parent = link.getparent()
            if parent is not None and link.base != parent.base:
                address = absolute(address, link.base or "") or address
            found.setdefault(link.get("rel", "").lower() or "alternate", []).append(address)
    return found


def _is_permalink(guid: str, fields: Fields) -> bool:
    denials = (
        value.strip().lower() == "false"
        for element in fields.all("guid")
        for name, value in element.items()
        if name.lower() == "ispermalink"
    )
    return guid.lower().startswith(("http://", "https://", "/")) and not any(denials)


def _is_recording(enclosure: Element) -> bool:
    return enclosure.get("type", "").startswith(("audio/", "video/"))


def _texts(fields: Fields, *names: str) -> list[Text]:
    texts = []
    for element in fields.all(*names):
        kind = element.get("type", "").lower()
        if len(element):
            texts.append(Text(_inner_html(element), Markup.HTML))
        elif "html" in kind:
            texts.append(Text(element.text or "", Markup.HTML))
        elif not kind or kind in ("text", "plain") or kind.startswith("text/"):
            texts.append(Text(element.text or "", Markup.PLAIN if kind else Markup.UNSTATED))
    return texts


def _inner_html(element: Element) -> str:
    children = "".join(etree.tostring(child, encoding="unicode") for child in element)
    return html.escape(element.text or "") + re.sub(r"(</?)[\w-]+:", r"\1", children)


def _authors(fields: Fields) -> list[str]:
    names = fields.texts("dc:creator")
    if not names:
        for author in fields.all("author", "atom:author"):
            person = Fields(author, fields.own_namespace)
            names.append(person.text("name", "atom:name") if len(author) else text_of(author))
    return [name for name in names if name] or fields.texts("itunes:author", "dc:author")


def _pictures(fields: Fields, groups: list[Fields]) -> list[Picture]:
    contents = [e for source in (fields, *groups) for e in source.all("media:content")]
    nested = [f for source in (fields, *groups) for f in source.inside("media:content")]
    thumbnails = [e for source in (fields, *groups, *nested) for e in source.all("media:thumbnail")]
    attached = [
        *fields.all("enclosure"),
        *(link for link in fields.all("link", "atom:link") if link.get("rel") == "enclosure"),
    ]
    pictures = [
        *_widest_first([element for element in contents if _holds_a_picture(element)]),
        *(_picture(element) for element in attached if _holds_a_picture(element)),
        *_widest_first(thumbnails),
        *map(_picture, fields.all("itunes:image", "image", "thumbnail")),
        *(Picture(image.text("url")) for image in fields.inside("image")),
    ]
    return [picture for picture in pictures if picture.url]


def _holds_a_picture(element: Element) -> bool:
    kind = element.get("type") or element.get("medium")
    if not kind and local_name(element) == "content":
        return True  # Newspapers leave out the type; a recording is told by its file name.
    return is_picture(_picture(element).url, kind or "")


def _picture(element: Element) -> Picture:
    address = element.get("url") or element.get("href") or (element.text or "").strip()
    # Feeds write 0 for a size that they do not know.
    return Picture(
        address, pixels(element.get("width")) or None, pixels(element.get("height")) or None
    )


def _widest_first(elements: list[Element]) -> list[Picture]:
    return sorted(map(_picture, elements), key=lambda picture: -(picture.width or 0))


def _hints(fields: Fields) -> Hints:
    period = _PERIODS.get(fields.text("sy:updateperiod").lower(), 0)
    frequency = _whole_number(fields.text("sy:updatefrequency")) or 1
    hours = [text for skip in fields.inside("skiphours") for text in skip.texts("hour")]
    days = {text.lower() for skip in fields.inside("skipdays") for text in skip.texts("day")}
    return Hints(
        ttl=max((_whole_number(fields.text("ttl")) or 0) * MINUTE, period / frequency),
        skip_hours=tuple(sorted({h % 24 for h in map(_whole_number, hours) if h is not None})),
        skip_days=tuple(number for number, name in enumerate(_WEEKDAYS) if name in days),
    )


def _whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None
