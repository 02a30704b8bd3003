"""An entry's first words, without what its publishing system put around them."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice

from youfeed.parsing import boilerplate, text
from youfeed.parsing.patterns import pattern
from youfeed.parsing.text import Paragraph
from youfeed.parsing.types import Markup, Text
from youfeed.words import search_words

MAX_PARAGRAPHS = 200
MAX_SHORTCODES = 500
# Read past the excerpt's end, so that a footer which starts inside it is seen whole.
_MARGIN = 250
# A shorter text that is said twice is a refrain.
_STANDFIRST = 25
_SHORTCODE = pattern(r"\[(/?)([a-z][\w-]{0,40}+)((?:[\s/][^\[\]]*+)?+)(\]|\[?…?\]?$|(?=\[))")
_QUOTED_ATTRIBUTE = pattern(r"""\s[\w-]++=(?:["'“”″]|&(?:#|quot))""")
_AFTER_TITLE = pattern(r"(?:[.!?]|(?<=[.!?])| [-–—|]) (?=[^\sa-zà-ù])")
_ELLIPSIS = " .…[]"
_MARKS = tuple("])»›→>")
_SENTENCE_ENDS = ("", *'.!?…»”")]')


def excerpt(bodies: list[Text], limit: int, title: str | None, site: str | None) -> str | None:
    """From the first body that has words of its own. A caption is better than none."""
    for is_left_out in (_is_caption_or_widget, boilerplate.WIDGET_CLASS.search):
        for body in bodies:
            if body.markup is Markup.PLAIN:
                paragraphs = text.lines(body.value, limit + _MARGIN)
            else:
                paragraphs = text.paragraphs(_markup(body.value), limit + _MARGIN, is_left_out)
            if words := _opening(paragraphs, limit, title or "", site or ""):
                return text.shorten(words, limit)
    return None


@lru_cache(maxsize=1024)
def _is_caption_or_widget(classes: str) -> bool:
    return bool(boilerplate.CAPTION_OR_WIDGET_CLASS.search(classes))


def _markup(written: str) -> str:
    markup = text.without_cdata(text.scannable(written))
    if "<" not in markup:
        markup = markup.replace("\n\n", "<p>")
    return "".join(_between_shortcodes(markup)) if "[" in markup else markup


def _between_shortcodes(markup: str) -> Iterator[str]:
    codes = list(islice(_SHORTCODE.finditer(markup), MAX_SHORTCODES))
    closed = {code[2] for code in codes if code[1]}
    position = 0
    for number, code in enumerate(codes, 1):
        is_end, name, attributes, bracket = code.groups()
        is_known = boilerplate.SHORTCODE_NAME.match(name + attributes)
        is_shaped = bracket == "]" and (name in closed or _QUOTED_ATTRIBUTE.search(attributes))
        if code.start() < position or not (is_known or is_shaped):
            continue
        # Layout parts the text, and formatting such as [dropcap] does not.
        yield markup[position : code.start()] + ("<p>" if "_" in name else "")
        position = code.end()
        if name in boilerplate.SHORTCODES_WITHOUT_TEXT and not is_end:
            following = next((c for c in codes[number : number + 10] if c[2] == name), None)
            position = following.end() if following and following[1] else position
    yield markup[position:]


def _opening(paragraphs: Iterable[Paragraph], limit: int, title: str, site: str) -> str:
    opening, skipped = "", 0
    for paragraph in islice(paragraphs, MAX_PARAGRAPHS):
        if boilerplate.NOTICE.fullmatch(paragraph.text):
            continue
        words = _without_footer(paragraph, title, site)
        words = _without_read_more(words, paragraph.link, title)
        if "iservata" in words or "ISERVATA" in words:
            words = boilerplate.RIGHTS.sub("", words).rstrip()
        if not opening:
            words = "" if _is_masthead(words, site) else _without_title(words, title)
        if words and (opening or words.strip(_ELLIPSIS)):
            opening = f"{opening} {words}" if opening else words
            skipped = skipped or _repeated_standfirst(opening)
        if len(opening) - skipped > limit:
            break
    return opening[skipped:]


def _without_footer(paragraph: Paragraph, title: str, site: str) -> str:
    words, link = paragraph
    if not any(start in words for start in boilerplate.FOOTER_WORDS):
        return words
    # A sentence of the article may open in the same way, and so may the title inside the footer.
    footers = list(islice(boilerplate.FOOTER.finditer(words), 5))
    signed = [footer for footer in footers if _says(footer["title"], title)]
    names = (site, link) if link[:1].isupper() else (site,)
    signed += [footer for footer in footers[::-1] if any(_says(footer["site"], n) for n in names)]
    return words[: signed[0].start()].rstrip() if signed else words


def _without_read_more(words: str, link: str, title: str) -> str:
    if link and (invitation := boilerplate.READ_MORE_LINK.match(link)):
        before, found, after = words.rpartition(link)
        before = before.rstrip(" [(–—-|")
        is_in_a_sentence = before[-1:] not in _SENTENCE_ENDS and invitation[0].islower()
        if found and not _letters(after) and not is_in_a_sentence:
            return before
    if match := boilerplate.READ_MORE_TEXT.search(f".{words}"):
        before, after = words[: match.start(1) - 1], match[2]
        # With a full stop and no link, "Continua a leggere." is a sentence like any other.
        is_bare = not _letters(after) and (after != "." or not before)
        names_the_entry = _says(after, title) or _says(after.lstrip().partition(" ")[2], title)
        if is_bare or names_the_entry or boilerplate.READ_MORE_SITE.fullmatch(after):
            return before
    if words.endswith(_MARKS) and (marked := boilerplate.READ_MORE_MARKED.search(words[-80:])):
        # A closing "»" may end a quotation.
        return words if words.count("«") >= words.count("»") > 0 else words.removesuffix(marked[0])
    return words


def _is_masthead(words: str, site: str) -> bool:
    return len(words) == len(site) and _says(words, site)


def _without_title(words: str, title: str) -> str:
    if not title or words[:2].casefold() != title[:2].casefold():
        return words
    if len(words) < len(title) + 10 and _says(words, title):
        return ""
    # A title of a word or two may be the place in a dateline.
    is_sentence = title.count(" ") > 1 and _says(words[: len(title)], title)
    separator = _AFTER_TITLE.match(words, len(title)) if is_sentence else None
    return words[separator.end() :] if separator else words


def _repeated_standfirst(words: str) -> int:
    """The length of a standfirst that is the article's own first words, whole or cut short."""
    again = words.find(words[:_STANDFIRST], _STANDFIRST)
    return again if again > 0 and words.startswith(words[:again].rstrip(_ELLIPSIS), again) else 0


def _says(words: str, name: str) -> bool:
    """Whether they differ only in case and punctuation."""
    return bool(name) and _letters(words) == (_letters(name) or name)


def _letters(words: str) -> str:
    return "".join(search_words(words))
