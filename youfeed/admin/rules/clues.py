"""What a pasted name, address or log line tells of a host and a time."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from youfeed.errors import BadUrl
from youfeed.urls import parse_host

# Apache's and nginx's. Its referrer and User-Agent name other sites than the one that was asked.
_ACCESS_LOG = re.compile(r'\[(\d\d/\w{3}/\d{4}(?::\d\d){3} [+-]\d{4})\] "[A-Z]+ (\S+)')
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)?")
# After a plus, it is the address in a bot's User-Agent.
_ADDRESS = re.compile(r"""(?<!\+)https?://[^\s"'<>),]+""", re.IGNORECASE)
_NAME = re.compile(r"(?<![\w./-])(?:[\w-]+\.)+[^\W\d_]{2,}(?![\w-])")


class Clues(NamedTuple):
    host: str | None = None
    time: datetime | None = None
    # The path that was asked for, from a line that may not name its host.
    target: str | None = None


def read(text: str) -> Clues:
    if len(words := text.split()) == 1:
        return Clues(_host(words[0]))
    if line := _ACCESS_LOG.search(text):
        name = _NAME.match(text.strip())  # A virtual host's name comes first.
        with suppress(ValueError, OverflowError):
            time = datetime.strptime(line[1], "%d/%b/%Y:%H:%M:%S %z").astimezone(UTC)
            return Clues(_host(name[0]) if name else None, time, line[2])
    named = _ADDRESS.search(text) or _NAME.search(text)
    return Clues(_host(named[0]) if named else None, _iso_time(text))


def _iso_time(text: str) -> datetime | None:
    if written := _ISO_TIME.search(text):
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(written[0])
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def _host(text: str) -> str | None:
    with suppress(BadUrl):
        return parse_host(text)
    return None
