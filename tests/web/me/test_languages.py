from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

from youfeed.web import bot, me
from youfeed.web.me import render

NOW = datetime(2026, 3, 9, 12, tzinfo=UTC)


@pytest.mark.parametrize("package", [me, bot])
def test_every_text_is_translated_and_every_translation_is_used(package):
    folder = Path(package.__file__).parent
    sources = [("**.py", "python"), ("**.html", "jinja2")]
    found = extract_from_dir(folder, sources, {"**.html": {"silent": "false"}})
    used = {text if isinstance(text, str) else text[0] for _, _, text, _, _ in found}
    with (folder / "locale/it.po").open("rb") as file:
        catalogue = read_po(file, abort_invalid=True)
    translated = [one for one in catalogue if one.id]
    assert {one.id[0] if one.pluralizable else one.id for one in translated} == used
    assert all(all(one.string) if one.pluralizable else one.string for one in translated)
    assert list(catalogue.check()) == []


@pytest.mark.parametrize(
    ("minutes", "italian", "english"),
    [
        (-1, "proprio ora", "just now"),
        (1, "1 minuto fa", "1 minute ago"),
        (55, "55 minuti fa", "55 minutes ago"),
        (60, "1 ora fa", "1 hour ago"),
        (3 * 1440, "3 giorni fa", "3 days ago"),
        (8 * 1440, "1 mar 2026", "1 Mar 2026"),
    ],
)
def test_an_age_reads_as_people_say_it(minutes, italian, english):
    moment = NOW - timedelta(minutes=minutes)
    assert [render.age(language, moment, NOW) for language in ("it", "en")] == [italian, english]


def test_a_count_at_the_limit_says_that_there_may_be_more():
    assert [render.count("en", number) for number in (999, 1000)] == ["999", "1,000+"]


async def test_the_browser_chooses_the_language(anna, news):
    for accepted, language, unread in (
        ("it-IT,en;q=0.8", "it", "6 non lette"),
        ("de,en;q=0.8,it;q=0.5", "en", "6 unread"),
    ):
        page = await anna.get("/me", **{"Accept-Language": accepted})
        assert page.attribute("html", "lang") == page.headers["Content-Language"] == language
        assert page.all(".sections .unseen")[0] == unread
