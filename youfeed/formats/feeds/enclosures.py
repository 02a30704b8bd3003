"""Which of an entry's attachments are sound or video."""

import re
from collections.abc import Iterable

from youfeed.formats.feeds.raw import Attachment
from youfeed.formats.links import absolute
from youfeed.formats.patterns import pattern
from youfeed.formats.types import Enclosure

MAX_ENCLOSURES = 10

_RECORDING_TYPE = pattern(r"(?:audio|video)/[a-z0-9][a-z0-9.+_-]{0,80}+(?=[\s;]|$)")
_VAGUE_TYPES = ("", "audio", "video", "application/octet-stream", "application/ogg")
_EXTENSION = pattern(r"[^?#]*\.(\w{3,4})(?:[?#]|$)")
_TYPES_BY_EXTENSION = {
    **{"mp3": "audio/mpeg", "m4a": "audio/mp4", "aac": "audio/aac", "wav": "audio/wav"},
    **{"ogg": "audio/ogg", "oga": "audio/ogg", "opus": "audio/ogg", "flac": "audio/flac"},
    **{"mp4": "video/mp4", "m4v": "video/mp4", "mov": "video/quicktime", "webm": "video/webm"},
}


def recordings(attachments: Iterable[Attachment], base: str) -> tuple[Enclosure, ...]:
    found: dict[str, Enclosure] = {}
    for attachment in attachments:
        media_type = _recording_type(attachment)
        if media_type and (url := absolute(attachment.url, base)):
            found.setdefault(url, Enclosure(url, media_type, _length(attachment.length)))
            if len(found) == MAX_ENCLOSURES:
                break
    return tuple(found.values())


def _recording_type(attachment: Attachment) -> str | None:
    stated = attachment.type.strip().lower()
    if stated in _VAGUE_TYPES:
        extension = _EXTENSION.match(attachment.url.strip())
        return _TYPES_BY_EXTENSION.get(extension[1].lower()) if extension else None
    match = _RECORDING_TYPE.match(stated)
    return match[0] if match else None


def _length(written: str) -> int | None:
    # Feeds write 0 for a size that they do not know. Fifteen digits are exact in JavaScript.
    return int(written) or None if re.fullmatch(r" *[0-9]{1,15} *", written) else None
