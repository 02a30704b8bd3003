"""The page for webmasters. Each figure comes from the setting or constant that governs it."""

import re

from youfeed import __version__, feeds, fetch
from youfeed.db.database import Database
from youfeed.feeds.rules import candidates
from youfeed.fetch.rules import hosts, turns
from youfeed.fetch.rules.failures import REMEMBERED
from youfeed.fetch.rules.responses import MAX_REDIRECTS
from youfeed.fetch.signer import DIRECTORY_PATH, load_signer
from youfeed.polling import sitemaps
from youfeed.polling.rules import health
from youfeed.polling.rules.decide import IMAGE_AGE
from youfeed.server import pages
from youfeed.server.public.wording import LANGUAGES, Wording
from youfeed.settings import Settings


def language(asked: str | None, accepted: str | None) -> str:
    """Italian unless the reader prefers English, or knows neither."""
    if asked and asked[:2].lower() in LANGUAGES:
        return asked[:2].lower()
    weights = []
    for choice in (accepted or "it").lower().split(","):
        tag = re.split(r"[-;]", choice.strip())[0].strip()
        quality = re.search(r"q\s*=\s*([01](?:\.[0-9]*)?)", choice)
        weight = float(quality[1]) if quality else 1
        if weight and (tag in LANGUAGES or tag == "*"):
            weights.append((weight, tag if tag in LANGUAGES else "it"))
    return max(weights, key=lambda choice: choice[0], default=(0, "en"))[1]


async def render(db: Database, settings: Settings, lang: str, *, is_served: bool = True) -> str:
    signer, wording = load_signer(settings), Wording(lang)
    return pages.render(
        f"bot_{lang}.html",
        lang=lang,
        is_served=is_served,
        settings=settings,
        token=settings.robots_token,
        version=__version__,
        today=wording.day(db.now().date()),
        span=wording.span,
        count=wording.count,
        number=wording.number,
        size=wording.size,
        remembered=REMEMBERED.total_seconds(),
        candidates=candidates,
        health=health,
        hosts=hosts,
        turns=turns,
        image_age=IMAGE_AGE.total_seconds(),
        log_kept=fetch.LOG_KEPT.total_seconds(),
        max_redirects=MAX_REDIRECTS,
        sitemap_requests=await feeds.any_sitemap_followed(db) and sitemaps.REQUESTS_A_POLL,
        key_directory=signer and signer.agent + DIRECTORY_PATH,
    )
