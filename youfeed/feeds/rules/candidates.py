"""Where a site's feed may be, and which of several is its main one."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from youfeed.errors import REFUSALS
from youfeed.feeds.types import Feed
from youfeed.formats.pages import Link
from youfeed.urls import Url

MAX_REQUESTS = 20
MAX_GUESSES = 8

_USUAL_PATHS = (
    *("/feed/", "/feed.xml", "/rss.xml", "/rss", "/atom.xml", "/index.xml", "/feed.json"),
    "/?feed=rss2",
)

_COMMENTS = re.compile(r"\bcomment(?:s|i|aires|arios)?\b|kommentare|reacties")
_SECTION = re.compile(
    r"/(?:categor\w+|tags?|authors?|autore|sezion\w|argoment\w|topics?|podcasts?)/"
)
_MAIN = re.compile(
    r"\b(?:home ?page|home|prima ?pagina|primo ?piano|top ?news|tutte le notizie|tutti gli articoli"
    r"|ultime notizie|ultim.?ora|all (?:news|posts|stories)|main|principale|front ?page|latest)\b"
)
_PLAIN_WORDS = frozenset("feed feeds rss rss2 atom xml json index php default posts sito".split())


def by_platform(url: Url) -> Url | None:
    """The feed of a Medium, Substack or Mastodon address, which need not be looked for."""
    first, _, rest = url.path.strip("/").partition("/")
    if first == "feed" or url.path.endswith((".rss", ".xml", ".atom")):
        return None
    if url.host in ("medium.com", "www.medium.com"):
        name = f"tag/{rest.partition('/')[0]}" if first == "tag" else first
        return replace(url, target=f"/feed/{name}") if name else None
    if url.host.endswith((".medium.com", ".substack.com")) and not url.host.startswith("www."):
        return replace(url, target="/feed")
    if url.host == "substack.com" and re.fullmatch(r"@[a-z0-9]{1,60}", first):
        return replace(url, host=f"{first[1:]}.substack.com", target="/feed")
    if re.fullmatch(r"@\w+", first) and re.fullmatch(r"\d*", rest):
        return replace(url, target=f"/{first}.rss")
    return None


def needs_no_request(feed: Feed, now: datetime) -> bool:
    """Whether a known feed is taken as it is: it is being polled anyway, or must be left alone."""
    poll = feed.poll
    if poll.due_at is None or (poll.health.cause in REFUSALS and poll.due_at > now):
        return True
    return bool(feed.followers and poll.last_success_at)


def guesses(site: Url) -> list[Url]:
    paths = list(_USUAL_PATHS)
    if folder := re.fullmatch(r"(/[\w~-]+)/?", site.path):  # A blog in a folder of its own.
        paths[2:2] = [f"{folder[1]}/feed/", f"{folder[1]}/feed.xml"]
    return [replace(site, target=path) for path in paths]


def is_for_comments(url: str, title: str | None) -> bool:
    address = url.split("/", 3)[-1].lower()
    titled = re.search(
        r"^(?:comments (?:for|on)|commenti (?:per|a|su))\b|comments feed|feed dei commenti"
        r"|^comment[si]$",
        (title or "").lower(),
    )
    return bool(titled or _COMMENTS.search(address))


def best_first(links: Iterable[Link], site: Url) -> list[Link]:
    """Between equals the page's own order stands."""
    names = {label for label in site.host.split(".")[:-1] if len(label) > 3}
    home = site.host.removeprefix("www.")

    def rank(link: Link) -> tuple[bool, bool, bool, int]:
        host, _, path = link.url.lower().partition("//")[2].partition("/")
        words = re.findall(r"[a-z]+", path)
        own_words = [w for w in words if w not in _PLAIN_WORDS and not w.startswith(tuple(names))]
        is_main = not own_words or _MAIN.search(f"{link.label.lower()} {' '.join(own_words)}")
        is_elsewhere = not host.partition(":")[0].endswith(home) and not link.announces_a_feed
        return (
            is_for_comments(link.url, link.label),
            is_elsewhere,
            bool(_SECTION.search(f"/{path}")),
            0 if is_main else 1,
        )

    return sorted(links, key=rank)
