"""Entries as the protocol's items, in Atom."""

import re

from lxml import etree

from youfeed.display import iso
from youfeed.formats.markup import Element
from youfeed.server.greader import ids, items
from youfeed.server.greader.ids import Label
from youfeed.server.greader.items import Contents
from youfeed.users import MarkedEntry, Subscription

_ATOM = "http://www.w3.org/2005/Atom"
_READER = "http://www.google.com/schemas/reader/atom/"
_STATES = "http://www.google.com/reader/"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write(contents: Contents) -> bytes:
    feed = etree.Element(f"{{{_ATOM}}}feed", nsmap={None: _ATOM, "gr": _READER})
    _add(feed, "id", f"tag:google.com,2005:reader/{contents.stream.id}")
    _add(feed, "title", contents.title, type="text")
    _add(feed, "updated", iso(contents.updated))
    # Atom asks for an author, here if not in every entry.
    _add(_add(feed, "author"), "name", contents.title)
    if contents.continuation:
        etree.SubElement(feed, f"{{{_READER}}}continuation").text = contents.continuation
    for marked in contents.entries:
        _add_entry(feed, marked, contents.subscriptions.get(marked.entry.feed_id))
    return etree.tostring(feed, encoding="UTF-8", xml_declaration=True)


def _add_entry(feed: Element, marked: MarkedEntry, subscription: Subscription | None) -> None:
    entry, element = marked.entry, _add(feed, "entry")
    arrived = ids.microseconds(entry.first_seen_at)
    element.set(f"{{{_READER}}}crawl-timestamp-msec", str(arrived // 1000))
    _add(element, "id", ids.of_entry(entry.id))
    _add(element, "title", entry.title or "", type="text")
    _add(element, "published", iso(entry.published_at))
    _add(element, "updated", iso(entry.edited_at or entry.published_at))
    if entry.author:
        _add(_add(element, "author"), "name", entry.author)
    if entry.url:
        _add(element, "link", rel="alternate", type="text/html", href=entry.url)
    for file in entry.enclosures:
        length = {"length": str(file.length)} if file.length else {}
        _add(element, "link", rel="enclosure", type=file.type, href=file.url, **length)
    # newsboat goes by the labels of this scheme, and takes an entry for unread again by "fresh".
    for state in [*items.states(marked), *["fresh"] * (not marked.read)]:
        term = f"user/-/state/com.google/{state}"
        _add(element, "category", scheme=_STATES, term=term, label=str(state))
    # So folders stay out of it, as one may be named "read".
    for folder in subscription.folders if subscription else ():
        _add(element, "category", term=Label(folder).id, label=folder)
    _add(element, "content", items.html(entry), type="html")


def _add(parent: Element, name: str, text: str | None = None, /, **attributes: str) -> Element:
    allowed = {key: _NOT_IN_XML.sub(" ", value) for key, value in attributes.items()}
    element = etree.SubElement(parent, f"{{{_ATOM}}}{name}", allowed)
    element.text = text and _NOT_IN_XML.sub(" ", text)
    return element
