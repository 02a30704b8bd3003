"""An entry's attachments: enclosures, Media RSS, and the elements that publishers make up."""

from youfeed.formats.feeds.fields import Fields
from youfeed.formats.images import Picture, in_html, is_picture, pixels
from youfeed.formats.markup import Element, local_name

_OTHER_PLACES = (
    *("itunes:image", "image", "thumbnail", "img", "imageurl", "image_url", "immagine"),
    *("featuredimage", "featured_image", "post-thumbnail"),
)


def recordings(fields: Fields) -> list[str]:
    return [
        _picture(element).url
        for element in _enclosures(fields)
        if element.get("type", "").lower().startswith(("audio/", "video/"))
    ]


def pictures(fields: Fields, groups: list[Fields], logo: str) -> list[Picture]:
    """The candidates, best first. The channel's `logo` stands in where a story has none."""
    contents = [e for source in (fields, *groups) for e in source.all("media:content")]
    nested = [f for source in (fields, *groups) for f in source.inside("media:content")]
    thumbnails = [e for source in (fields, *groups, *nested) for e in source.all("media:thumbnail")]
    found = [
        *_widest_first([element for element in contents if _holds_a_picture(element)]),
        *(_picture(element) for element in _enclosures(fields) if _holds_a_picture(element)),
        *_widest_first(thumbnails),
    ]
    # A podcast's cover is its episodes' picture too.
    found = [picture for picture in found if picture.url != logo]
    for picture in map(_picture, fields.all(*_OTHER_PLACES)):
        if "<" in picture.url:
            found += in_html(picture.url)
        elif "/" in picture.url or is_picture(picture.url, ""):
            found.append(picture)
    return [picture for picture in found if picture.url]


def _enclosures(fields: Fields) -> list[Element]:
    links = (link for link in fields.all("link", "atom:link") if link.get("rel") == "enclosure")
    return [*fields.all("enclosure"), *links]


def _holds_a_picture(element: Element) -> bool:
    if element.get("medium") == "image":
        return True
    kind = element.get("type") or element.get("medium")
    if not kind and local_name(element) == "content":
        return True  # Newspapers leave out the type; a recording is told by its file name.
    return is_picture(_picture(element).url, kind or "")


def _picture(element: Element) -> Picture:
    address = element.get("url") or element.get("href") or element.get("src")
    address = address or element.findtext("{*}url") or element.text or ""
    # Feeds write 0 for a size that they do not know.
    width, height = pixels(element.get("width")), pixels(element.get("height"))
    return Picture(address.strip(), width or None, height or None)


def _widest_first(elements: list[Element]) -> list[Picture]:
    return sorted(map(_picture, elements), key=lambda picture: -(picture.width or 0))
