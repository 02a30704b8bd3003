"""An entry's attachments: enclosures, Media RSS, and the elements that publishers make up."""

from functools import lru_cache
from itertools import islice

from youfeed.formats.boilerplate import PICTURE_ELEMENT
from youfeed.formats.feeds.fields import Fields
from youfeed.formats.feeds.raw import Attachment
from youfeed.formats.images import Picture, in_html, is_picture, pixels
from youfeed.formats.markup import Element, local_name
from youfeed.formats.patterns import pattern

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
