"""Sitemaps and their indexes (sitemaps.org, with Google's news and image extensions)."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from urllib.parse import unquote

from youfeed.errors import FormatError, LimitExceeded
from youfeed.hashing import digest
from youfeed.parsing import markup
from youfeed.parsing.dates import parse_date
from youfeed.parsing.encoding import decode, gunzip
from youfeed.parsing.links import absolute
from youfeed.parsing.markup import Element, local_name, text_of
from youfeed.parsing.patterns import pattern
from youfeed.parsing.types import Item, Picture, RawEntry, RawFeed, Text

# The protocol's limits.
MAX_URLS = 50_000
MAX_BYTES = 50 * 2**20

# What a sitemap's name tells, as WordPress, Yoast, Rank Math, Jetpack and their like write it.
_NEWS = pattern(r"news(?!letter)|notizie")
_POSTS = pattern(r"(?<![a-z])(?:post|articles?|articol[oi])(?![a-z])")
_NO_ARTICLES = pattern(
    r"categor|taxonom|(?<![a-z])(?:cat|tax|tags?|topics?|argomenti|post_format|authors?|autor[ei]"
    r"|users|pages?|pagine|misc|attachments?|images?|immagini|products?|elementor|web-story)"
    r"(?![a-z])|(?:video|local|date|post-archive)-sitemap"
)
_BY_A_PLUG_IN = pattern(r"wp-sitemap-|-sitemap[-0-9]*(?:index[-0-9]*)?\.xml")


@dataclass(frozen=True, slots=True)
class Child:
    url: str
    modified: str


@dataclass(frozen=True, slots=True)
class Sitemap:
    """An index has children, the likeliest to hold news first; any other sitemap has pages."""

    children: list[Child]
    pages: RawFeed
    is_index: bool = False


def read_sitemap(body: bytes, url: str, content_type: str | None = None) -> Sitemap:
    text = decode(gunzip(body, MAX_BYTES), content_type).text
    tree = markup.parse(text, "urlset|sitemapindex", "url|sitemap")
    if tree is None:
        return _read_plain(text, url)
    records = [record for record in tree.root if local_name(record) in ("url", "sitemap")]
    _check_count(len(records))
    pages = RawFeed("Sitemap", [], repairs=tree.repairs, complete=tree.complete)
    if local_name(tree.root) == "sitemapindex":
        children = [
            Child(address, fields.get("lastmod", "")[:40])
            for fields in map(_fields, records)
            if (address := absolute(fields.get("loc"), url))
        ]
        # Reversed, because an undated index usually lists its newest file last.
        return Sitemap(
            sorted(children[::-1], key=_likelihood_of_news, reverse=True), pages, is_index=True
        )
    pages.items = [
        Item(fingerprint, partial(_page, record, url))
        for fingerprint, record in zip(markup.fingerprints(records), records, strict=True)
    ]
    if records:
        first = _fields(records[0])
        pages.title = Text(first.get("publication/name", ""))
        pages.language = first.get("publication/language", "")
    return Sitemap([], pages)


def is_news(url: str) -> bool:
    """Whether it is named like a sitemap of the last days' news."""
    name = _name(url)
    return bool(_NEWS.search(name)) and _lists_articles(url) and "wp-sitemap-" not in name


def of_articles(children: list[Child]) -> list[Child]:
    """An index's news sitemaps, or else those that may list articles."""
    news = [child for child in children if is_news(child.url)]
    articles = [child for child in children if _lists_articles(child.url)]
    # A site's own "sitemap-page-2.xml" or "sitemap-categoria-sport.xml" may be all that it has.
    return news or articles or [c for c in children if not _BY_A_PLUG_IN.search(_name(c.url))]


def _name(url: str) -> str:
    # In a query, "page" is a page of the sitemap itself.
    return url.split("/", 3)[-1].lower().replace("page=", "")


def _lists_articles(url: str) -> bool:
    return not _NO_ARTICLES.search(_name(url))


def _likelihood_of_news(child: Child) -> tuple[bool, bool, datetime, bool]:
    modified = parse_date(child.modified) or datetime.min.replace(tzinfo=UTC)
    is_of_posts = bool(_POSTS.search(_name(child.url)))
    return is_news(child.url), _lists_articles(child.url), modified, is_of_posts


def _read_plain(text: str, url: str) -> Sitemap:
    written = (line.strip() for line in text.splitlines())
    lines = [line for line in written if line and not line.startswith("#")]
    if not lines or not all(line.startswith(("http://", "https://")) for line in lines):
        raise FormatError("it is not a sitemap")
    _check_count(len(lines))
    items = [Item(digest(line), partial(_entry, {"loc": line}, url)) for line in lines]
    return Sitemap([], RawFeed("Sitemap", items))


def _check_count(count: int) -> None:
    if count > MAX_URLS:
        raise LimitExceeded(f"it lists more than the {MAX_URLS:,} addresses that a sitemap may")


def _fields(record: Element) -> dict[str, str]:
    """Texts by name, as "loc" for the record's own and "news/title" for an extension's."""
    fields: dict[str, str] = {}
    for element in record.iterdescendants():
        parent = element.getparent()
        if parent is not None and not len(element):
            prefix = "" if parent is record else f"{local_name(parent)}/"
            fields.setdefault(prefix + local_name(element), text_of(element))
    return fields


def _page(record: Element, url: str) -> RawEntry:
    return _entry(_fields(record), url)


def _entry(fields: dict[str, str], url: str) -> RawEntry:
    address = fields.get("loc", "")
    titles = [fields.get(name, "") for name in ("news/title", "video/title", "image/title")]
    return RawEntry(
        base=url,
        links=[address],
        titles=[Text(title) for title in (*titles, _words_of_slug(address))],
        dates=[fields[name] for name in ("news/publication_date", "lastmod") if name in fields],
        pictures=[Picture(fields.get(name, "")) for name in ("image/loc", "video/thumbnail_loc")],
    )


def _words_of_slug(address: str) -> str:
    """A last resort for a title: "/cronaca/ponte-riaperto.html" gives "Ponte riaperto"."""
    path = re.sub(r"^\w+://[^/]*", "", re.split("[?#]", address)[0])
    names = [re.sub(r"\.\w{2,5}$", "", unquote(name)) for name in path.split("/")[-4:]]
    # The words may be followed by the article's number, or by "index.html".
    slug = next((n for n in names[::-1] if n not in ("", "index") and not n.isdigit()), "")
    words = re.sub(r"[-_]+", " ", slug).strip()
    return words[:1].upper() + words[1:]
