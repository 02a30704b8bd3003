"""What plug-ins leave unexpanded in a feed: WordPress's [codes] and Joomla's {tags}."""

import re
from collections.abc import Iterator
from itertools import islice

from youfeed.parsing.patterns import pattern

MAX_SHORTCODES = 500

_SHORTCODE = pattern(r"\[(/?)([a-z][\w-]{0,40}+)((?:[\s/][^\[\]]*+)?+)(\]|\[?…?\]?$|(?=\[))")
_QUOTED_ATTRIBUTE = pattern(r"""\s[\w-]++=(?:["'“”″]|&(?:#|quot))""")
# A shortcode is known by its name, a quoted attribute or an end tag. "[sic]" has none of them.
_SHORTCODE_NAME = pattern(
    r"(?:vc|et_pb|fusion|av|su|cs|ux|td|tdb|mk|rev|wpb|nectar|bt_bb|cmsmasters)_|elementor-"
    r"|ad_\d$|[a-z0-9]++_\w++\s++\w++="
    r"|(?:contact-form-7|embedyt|embeddoc|wpforms|adrotate|metaslider)"
    r"|(?:gallery|row|col|column|section)(?:\s+\w+=|$)"
)
# What stands between these and their end tags is a caption, an address or code.
_SHORTCODES_WITHOUT_TEXT = frozenset(
    "caption wp_caption embed embedyt video audio youtube vimeo vc_raw_html vc_raw_js et_pb_code "
    "fusion_code fusion_imageframe av_image".split()
)

# With its end tag if only a file's name or a number is between them. "{2, 3}" is no tag.
_BRACED = pattern(
    r"\{(/?)([A-Za-z][\w-]{2,40}+)((?:[ =:|][^{}<>]{0,500}+)?+)\}(?:[^{}\s]{0,500}+\{/\2\})?"
)
_BRACED_NAME = pattern(
    r"load(?:position|module)|module(?:pos)?$|field(?:group)? \d|article \d|jcomments|phoca|rsform"
    r"|attachments$|mos(?:image|pagebreak)|jumi|snippet |\S++ (?:on|off)$|[\w-]++(?:=| [\w-]++=)",
    re.IGNORECASE,
)
_BRACED_WITHOUT_TEXT = pattern(
    r"\{(source|gallery|youtube|vimeo|mp[34]|pdf)\b[^{}]{0,500}+\}[^{}]{0,2000}+\{/\1\}", re.I
)
_BLOCK_START = pattern(r"(?:^|<(?:p|div)\b[^<>]*+>)\s*+$")
# What Joomla prints in place of an e-mail address, for a script to replace.
_CLOAKED_ADDRESS = pattern(
    r"(?:Questo indirizzo e-?mail è protetto dagli|This e-?mail address is being protected from)"
    r" spambots?\.[^.<]{0,60}JavaScript[^.<]{0,40}+\."
)


def without_shortcodes(markup: str) -> str:
    if "spambot" in markup:
        markup = _CLOAKED_ADDRESS.sub("", markup)
    if "{" in markup:
        markup = _without_braced(_BRACED_WITHOUT_TEXT.sub(" ", markup, MAX_SHORTCODES))
    return "".join(_between_shortcodes(markup)) if "[" in markup else markup


def _without_braced(markup: str) -> str:
    """A tag is known by its name, a parameter, an end tag, or by having a paragraph to itself."""
    # "{/tabs}" ends a row of "{tab …}".
    closed = {name.rstrip("s") for name in re.findall(r"\{/([\w-]++)\}", markup)}

    def replacement(tag: re.Match[str]) -> str:
        before, after = (
            markup[max(tag.start() - 100, 0) : tag.start()],
            markup[tag.end() : tag.end() + 5],
        )
        is_alone = _BLOCK_START.search(before) and after.startswith(("</p>", "</div", "<p>", "\n"))
        is_tag = is_alone or tag[2].rstrip("s") in closed or _BRACED_NAME.match(tag[2] + tag[3])
        return " " if is_tag else tag[0]

    return _BRACED.sub(replacement, markup, MAX_SHORTCODES)


def _between_shortcodes(markup: str) -> Iterator[str]:
    codes = list(islice(_SHORTCODE.finditer(markup), MAX_SHORTCODES))
    closed = {code[2] for code in codes if code[1]}
    position = 0
    for number, code in enumerate(codes, 1):
        is_end, name, attributes, bracket = code.groups()
        is_known = _SHORTCODE_NAME.match(name + attributes)
        is_shaped = bracket == "]" and (name in closed or _QUOTED_ATTRIBUTE.search(attributes))
        if code.start() < position or not (is_known or is_shaped):
            continue
        # Layout parts the text, and formatting such as [dropcap] does not.
        yield markup[position : code.start()] + ("<p>" if "_" in name else "")
        position = code.end()
        if name in _SHORTCODES_WITHOUT_TEXT and not is_end:
            following = next((c for c in codes[number : number + 10] if c[2] == name), None)
            position = following.end() if following and following[1] else position
    yield markup[position:]
