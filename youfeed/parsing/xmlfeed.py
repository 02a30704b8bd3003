"""One extractor for RSS 0.9x, 1.0 and 2.0 and for Atom, which feeds mix freely."""

import base64
import re
from collections.abc import Iterator
from functools import partial

from lxml import etree

from youfeed.display import DAY, HOUR, MINUTE
from youfeed.parsing.fields import (
    Fields,
    attachments,
    icons,
    name_of,
    namespace_of,
    pictures,
    recordings,
)
from youfeed.parsing.links import absolute
from youfeed.parsing.markup import Element, Tree, fingerprints, local_name, markup_of, text_of
from youfeed.parsing.patterns import pattern
from youfeed.parsing.types import Hints, Item, Markup, RawEntry, RawFeed, Text

ROOTS = "rss|feed|rdf|channel"
RECORDS = "item|entry"
MAX_TEXTS = 20

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_RDF_ABOUT = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}about"
_TITLES = ("title", "atom:title", "dc:title", "itunes:title")
_BODIES = (
    *("description", "summary", "atom:summary", "content:encoded", "content", "atom:content"),
    *("dc:description", "media:description", "itunes:summary", "itunes:subtitle"),
)
_DESCRIPTIONS = (
    *("description", "subtitle", "tagline", "atom:subtitle", "dc:description"),
    *("itunes:subtitle", "itunes:summary"),
)
_DATES = (
    *("pubdate", "published", "issued", "atom:published", "dc:date", "dcterms:issued"),
    *("dcterms:created", "created", "date", "prism:publicationdate", "news:publication_date"),
    *("updated", "modified", "atom:updated", "dcterms:modified", "lastbuilddate"),
)
_FEED_HOST = pattern(r"https?://(?:feeds?\d?|feedproxy|rss|xml)\.")
_WEB_ADDRESS = pattern(r"https?://\w[\w.-]*+(?::\d+)?/")
_EMAIL = pattern(r"[^\s@]++@\S++")


def read(tree: Tree, url: str) -> RawFeed | None:
    root = tree.root
    is_atom = local_name(root) == "feed"
    channel = next((child for child in root if local_name(child) == "channel"), root)
    own = namespace_of(channel)
    fields = Fields(channel, own)
    elements = list(_items(root, own))
    if not elements and not fields.all("title", "link", "id", "description", "updated"):
        return None
    # RFC 4287, 4.2.1: an Atom entry with no author has its source's, else its feed's.
    inherited = _authors(fields) if is_atom else []
    links = _links(fields)
    site_url = next(iter(links.get("alternate", ())), None)
    # A host that only serves feeds has no articles for a relative link to lead to.
    base = (absolute(site_url, url) or url) if _FEED_HOST.match(url) else url
    return RawFeed(
        format="Atom" if is_atom else "RSS",
        items=[
            Item(
                fingerprint,
                partial(_entry, element, own, base, inherited, is_atom),
                partial(markup_of, element),
            )
            for fingerprint, element in zip(fingerprints(elements), elements, strict=True)
        ],
        title=_first_text(fields, url, *_TITLES),
        description=_first_text(fields, url, *_DESCRIPTIONS),
        icons=icons(fields, fields if root is channel else Fields(root, own)),
        site_url=site_url,
        language=fields.text("language", "dc:language")
        or channel.get(_XML_LANG)
        or root.get(_XML_LANG, ""),
        hub_url=next(iter(links.get("hub", ())), None),
        self_url=next(iter(links.get("self", ())), None),
        hints=read_hints(fields),
        repairs=tree.repairs,
        complete=tree.complete,
    )


def _items(parent: Element, own: str) -> Iterator[Element]:
    """At any depth, but not inside an extension or another entry, whose lists are their own."""
    for element in list(parent):
        name = name_of(str(element.tag), own)
        if name in ("item", "entry", "atom:entry"):
            yield from _unnested(element, parent)
        elif len(element) and (
            ":" not in name or name == "atom:feed" or local_name(element) == "channel"
        ):
            yield from _items(element, own)


def _unnested(item: Element, parent: Element) -> list[Element]:
    """A template that closes its items at the very end puts each inside the one before."""
    items = [item]
    for outer in items:
        items += outer.iterchildren(str(item.tag))
    # Moved out, innermost first, so that no fingerprint covers the items after its own.
    parent.extend(items[:0:-1])
    return items


def _entry(
    element: Element, own: str, url: str, inherited_authors: list[str], is_atom: bool
) -> RawEntry:
    fields = Fields(element, own)
    groups = fields.inside("media:group")
    guid = fields.text("guid", "id", "atom:id") or element.get(_RDF_ABOUT)
    # Beside a text of the entry's own, a media title is only the caption of its picture.
    titles = _TITLES if fields.has(("description", "summary")) else (*_TITLES, "media:title")
    base = element.base
    entry = RawEntry(
        base=(base and absolute(base, url)) or url,
        guid=guid,
        links=fields.texts("feedburner:origlink") + _links(fields).get("alternate", []),
        authors=_authors(fields) or _authors_of_source(fields) or inherited_authors,
        dates=fields.texts(*_DATES),
        pictures=pictures(fields, groups),
        categories=[
            element.get("label") or element.get("term") or text_of(element)
            for element in fields.all("category", "atom:category", "dc:subject")
        ],
        attachments=attachments(fields, groups),
    )
    if not (entry.links and _WEB_ADDRESS.match(entry.links[0])):
        entry.links += _stand_ins_for_a_link(guid, fields)
    for source in (fields, *groups):
        entry.titles += _texts(source, url, *titles)
        entry.bodies += _texts(source, url, *_BODIES)
    if is_atom:
        entry.bodies = [body.plain_by_default() for body in entry.bodies]
    return entry


def _stand_ins_for_a_link(guid: str | None, fields: Fields) -> list[str]:
    return [
        *([guid] if guid and _is_permalink(guid, fields) else ()),
        *(content.get("src", "") for content in fields.all("content")),
        # A podcast's episode may have no page but its recording.
        *recordings(fields),
    ]


def _links(fields: Fields) -> dict[str, list[str]]:
    """Addresses by relation. RSS's own <link> counts as an alternate, and comes first."""
    found: dict[str, list[str]] = {}
    elements = fields.all("link", "atom:link")
    if len(elements) > 1:
        elements.sort(key=lambda link: "html" not in (link.get("type") or "html"))
    for link in elements:
        if address := link.get("href") or text_of(link):
            if link.get(_XML_BASE):
                address = absolute(address, link.base or "") or address
            relation = link.get("rel", "").strip().lower().rpartition("/relation/")[2]
            found.setdefault(relation or "alternate", []).append(address)
    return found


def _is_permalink(guid: str, fields: Fields) -> bool:
    denials = (
        element.get(name, "").strip().lower() == "false"
        for element in fields.all("guid")
        for name in element.attrib
        if name.lower() == "ispermalink"
    )
    return guid.lower().startswith(("http://", "https://", "/")) and not any(denials)


def _first_text(fields: Fields, url: str, *names: str) -> Text | None:
    return next((text for text in _texts(fields, url, *names) if text.value.strip()), None)


def _texts(fields: Fields, url: str, *names: str) -> list[Text]:
    texts = []
    for element in fields.all(*names)[:MAX_TEXTS]:
        kind = element.get("type", "").lower()
        value = _inner_html(element) if len(element) else element.text or ""
        if element.get("mode") == "base64":  # Atom 0.3
            value = _from_base64(value)
        if len(element) or "html" in kind:
            markup = Markup.HTML
        elif kind in ("text", "plain") or kind.startswith("text/"):
            markup = Markup.PLAIN
        elif "/" in kind:
            continue  # A picture or some other file, in base64.
        else:
            markup = Markup.UNSTATED
        base = element.base
        texts.append(Text(value, markup, absolute(base, url) if base else None))
    return texts


def _from_base64(value: str) -> str:
    try:
        return base64.b64decode(value).decode("utf-8", "ignore")
    except ValueError:
        return ""


def _inner_html(element: Element) -> str:
    whole = etree.tostring(element, encoding="unicode", with_tail=False)
    return re.sub(r"(</?)[\w-]++:", r"\1", whole[whole.index(">") + 1 : whole.rindex("<")])


def _authors_of_source(fields: Fields) -> list[str]:
    return [name for source in fields.inside("source") for name in _authors(source)]


def _authors(fields: Fields) -> list[str]:
    """The entry's own authors, unless they are only e-mail addresses and an extension has names."""
    own = []
    for author in fields.all("author", "atom:author"):
        person = Fields(author, fields.own_namespace)
        is_person = person.all("name", "atom:name", "email", "atom:email", "uri", "atom:uri")
        own.append(person.text("name", "atom:name") if is_person else text_of(author))
    names = own and [name for name in own if name and not _EMAIL.fullmatch(name)]
    return (
        names
        or fields.texts("dc:creator")
        or fields.texts("itunes:author", "dc:author")
        or list(filter(None, own))
    )


_PERIODS = {
    "hourly": HOUR,
    "daily": DAY,
    "weekly": 7 * DAY,
    "monthly": 30 * DAY,
    "yearly": 365 * DAY,
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def read_hints(fields: Fields) -> Hints:
    period = _PERIODS.get(fields.text("sy:updateperiod").lower(), 0)
    frequency = _whole_number(fields.text("sy:updatefrequency")) or 1
    hours = [text for skip in fields.inside("skiphours") for text in skip.texts("hour")]
    days = {text.lower() for skip in fields.inside("skipdays") for text in skip.texts("day")}
    return Hints(
        ttl=(_whole_number(fields.text("ttl")) or 0) * MINUTE,
        skip_hours=tuple(sorted({h % 24 for h in map(_whole_number, hours) if h is not None})),
        skip_days=tuple(number for number, name in enumerate(_WEEKDAYS) if name in days),
        update_period=period / frequency,
    )


def _whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None
