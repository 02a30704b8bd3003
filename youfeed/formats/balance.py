"""Gives every element of broken XML an end tag, and its attributes their quotes.

libxml2's own recovery closes whichever element is open, so that one unclosed <enclosure> hides
the fields after it and puts each item inside the one before.
"""

from collections import Counter
from typing import NamedTuple

from youfeed.formats.patterns import pattern

_TAG = pattern(r"<(/?)([A-Za-z_][\w:.-]*+)([^<>]*+)>")
_SOUND_ATTRIBUTE = pattern(r"""(?:\s+[\w:.-]++="[^"]*+")?\s*/?""")
_ATTRIBUTE = pattern(
    r"""(?<![\w:.-])([A-Za-z_][\w:.-]*+)\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+))"""
)
_RECORDS = ("item", "entry")
_CONTAINERS = ("channel", *_RECORDS)


class _Open(NamedTuple):
    name: str
    position: int


def balance(text: str) -> str:
    # Text, tag, text, tag… so that an end tag can still be added after any text.
    pieces: list[str] = []
    stack: list[_Open] = []
    open_names: Counter[str] = Counter()
    following_record: dict[int, int] = {}
    last_record = done = 0

    def close_innermost(*, was_closed: bool) -> None:
        name, position = stack.pop()
        open_names[name.lower()] -= 1
        if was_closed or not stack or name.lower() in _CONTAINERS:
            end = len(pieces) if was_closed else following_record.get(position, len(pieces))
            pieces[end - 1] += f"</{name}>"
        else:
            pieces[position + 1] += f"</{name}>"  # It holds its own text and nothing else.

    for tag in _TAG.finditer(text):
        pieces.append(text[done : tag.start()])
        done = tag.end()
        is_end, name, rest = tag.groups()
        key = name.lower()
        if not is_end:
            if not rest.endswith("/"):
                stack.append(_Open(name, len(pieces)))
                open_names[key] += 1
                if key in _RECORDS:
                    following_record[last_record], last_record = len(pieces), len(pieces)
            pieces.append(f"<{name}{_attributes(rest)}>")
        # The root stays open to the end, since entries are sometimes printed after its end tag.
        elif open_names[key] > (bool(stack) and key == stack[0].name.lower()):
            while stack[-1].name.lower() != key:
                close_innermost(was_closed=False)
            close_innermost(was_closed=True)
    pieces.append(text[done:])
    while stack:
        close_innermost(was_closed=False)
    return "".join(pieces)


def _attributes(text: str) -> str:
    if _SOUND_ATTRIBUTE.fullmatch(text):
        return text
    values: dict[str, str] = {}
    for name, *spellings in _ATTRIBUTE.findall(text.removesuffix("/")):
        values.setdefault(name, "".join(spellings).replace('"', "&quot;"))
    written = "".join(f' {name}="{value}"' for name, value in values.items())
    return written + "/" if text.endswith("/") else written
