"""Each query is run in PostgreSQL and in Python, which must agree."""

from random import Random

import pytest

from tests.support.sites import item, rss
from youfeed.alerts.alerts import ANY_STEM, keys_of
from youfeed.entries import search
from youfeed.entries.search import Wording, check_kept, parse
from youfeed.errors import OverLimit
from youfeed.reading import counts, selections

TEXTS = {
    "a": ("Meloni: «L'AI cambierà il lavoro»", "La premier alla Casa Bianca"),
    "b": ("Il melone di Mantova", "Aiuti ai coltivatori: una casa, bianca di calce"),
    "c": ("Elezioni in CITTÀ", "Covid-19, si vota all’Aquila"),
    "d": ("Serie A, il derby in Bianca", "Casa Milan a Große Straße, poi a МОСКВА"),
    "e": ("Serie B: la cronaca", None),
}
FINDS = {
    "meloni": "ab",
    '"Meloni"': "a",
    "“melone”": "b",
    '"elezioni in citta"': "c",
    '"elezione in citta"': "",
    '"casa bianca"': "ab",
    '"bianca casa"': "",
    '"alla casa': "a",
    '"mel"': "",
    '"ai"': "ab",
    '"grosse strasse" "москва"': "d",
    "AI": "a",
    "l'AI": "a",
    "ai": "",
    "casa -AI": "bd",
    "Serie A": "d",
    "A Mantova": "b",
    "L'Aquila": "c",
    "ELEZIONI IN CITTÀ": "c",
    "covid-19": "c",
    "-covid-19": "abde",
    "casa -derby": "ab",
    "casa - derby": "d",
    'meloni -"meloni"': "b",
    "derby OR mantova": "bd",
    "AI OR DERBY": "ad",
    "casa derby OR cronaca": "de",
    "di OR derby": "d",
    "derby OR": "",
    "derby or mantova": "",
    '""': "",
    '"lavoro la premier"': "",
    '"in" -"in bianca" -"di calce"': "c",
    '"serie a" OR "serie b" -cronaca OR mantova': "bd",
    '"la＿premier" "lą premier"': "a",
    '"l＿ premier"': "",
    "-A": "abce",
    "-di": "",
}


async def finder(app, site, *items):
    usual = (item(name, title=t, text=s) for name, (t, s) in TEXTS.items())
    site["/feed.xml"] = rss(*items or usual)
    await app.add(site.url(), "ada")
    stored = await app.db.fetch(f"SELECT url, {search.STEMS}, wording FROM entries e")

    async def find(query):
        listed = sorted(entry["url"] for entry in await app.entries(user="ada", search=query))
        search = parse(query)
        matched = [row for row in stored if search.matches(Wording(frozenset(row[1]), row[2]))]
        assert listed == sorted(row["url"] for row in matched), query
        for row in matched:
            assert any(set(key) <= {ANY_STEM, *row[1]} for key in keys_of(search))
        return "".join(sorted(url[-1] for url in listed))

    return find


async def test_phrases_exclusions_alternatives_and_capitals(app, site):
    find = await finder(app, site)
    assert {query: await find(query) for query in FINDS} == FINDS


async def test_sites_and_categories(app, site):
    def filed(name, host, *categories):
        extra = "".join(f"<category>{one}</category>" for one in categories)
        return item(name, title=f"Derby {name}", link=f"https://{host}/{name}", extra=extra)

    find = await finder(
        app,
        site,
        filed("a", "www.ansa.it", "Sport", "Attualità"),
        filed("b", "Roma.Ansa.it:8443", "Cronaca nera", "ﷺ" * 100),
        filed("c", "transa.it", "Sport locale", "l'A: \\ 'x'"),
        filed("d", "ansa.it.città.example", "🗞"),
        filed("e", "[2001:db8::1]"),
    )
    finds = {
        "site:ansa.it": "ab",
        "Site:WWW.ANSA.IT": "ab",
        "site:https://roma.ansa.it/cronaca": "b",
        "site:città.example": "d",
        "site:[2001:db8::1]": "e",
        "site:ansa": "",
        "derby site:'": "",
        "derby -site:ansa.it": "cde",
        "site:ansa.it -site:roma.ansa.it": "a",
        "category:sport": "a",
        "category:attualita": "a",
        'category:"cronaca nera" OR site:transa.it': "bc",
        '-category:“Sport locale” -category:sport "derby"': "bde",
        "category:cronaca": "",
        "category:🗞": "",
        "sport OR ansa": "",
        '"site:ansa.it"': "",
    }
    assert {query: await find(query) for query in finds} == finds
    await selections.set_mutes(app.db, "ada", ["site:roma.ansa.it", "category:sport"])
    assert await app.titles(user="ada") == ["Derby c", "Derby d", "Derby e"]
    assert (await counts.unread_counts(app.db, "ada")).unread == 3


async def test_any_text_is_a_query(app, site):
    find, random = await finder(app, site), Random(1)
    pieces = [*'""\'\\-- &|!():*[]^$.%_\0\ud800ßİ½ﷺ🗞中\u0301«»', " OR ", " casa ", "AI", "É"]
    pieces += [" site:", " category:"]
    found = [await find("x" * (n % 2) + "".join(random.choices(pieces, k=6))) for n in range(100)]
    assert any(found)


def test_a_query_is_limited_in_length():
    with pytest.raises(OverLimit):
        parse("a" * 501)


def test_a_query_that_is_kept_is_limited_in_all_its_words():
    check_kept("a " * 64)
    with pytest.raises(OverLimit):
        check_kept("a " * 65)


async def test_a_search_may_have_as_many_plain_words_as_fit(app, site):
    find = await finder(app, site)
    assert await find("e " * 246 + "Mantova") == "b"
    assert await find("A " * 246 + "derby") == "d"
    assert await find("ﷺ" * 500) == ""


async def test_mutes_may_all_be_full_of_phrases(app, site):
    find = await finder(app, site)
    small = "il lo la di da in su per tra con al del nel".split()
    phrases = [f'"{first} {a} {b}"' for first in ("casa", "e") for a in small for b in small]
    assert await find(" OR ".join(['"alla"', *phrases[-30:]])) == "a"
    mutes = [" OR ".join(Random(n).sample(phrases, 20)) for n in range(99)]
    await selections.set_mutes(app.db, "ada", [*mutes, f'{mutes[0]} OR "casa bianca"'])
    assert await app.titles(user="ada") == sorted(TEXTS[name][0] for name in "cde")
    assert (await counts.unread_counts(app.db, "ada")).unread == 3
