"""What publishing systems print around a text, each kind beside the words that must stay."""

import html
import json

import pytest

from youfeed.parsing.feeds import read_feed

TITLE = "Il ponte riapre al traffico"
TEXT = "I lavori sono finiti con un mese di anticipo."
P = f"<p>{TEXT}</p>"
URL = "https://gazzetta.example/ponte"
TEXTS = [TEXT, "Si comincia con un film muto.", "Trenta banchi in piazza.", "Decisivo il set."]


def inside(markup, title=TITLE, url=URL):
    escaped = html.escape(markup)
    return f"<title>{title}</title><link>{url}</link><description>{escaped}</description>"


@pytest.mark.parametrize(
    "markup",
    [
        f'{P}<p>La entrada <a href="{URL}">{TITLE}</a> se publicó primero en <a href="/">Eco</a>.',
        f"{TEXT} L’article {TITLE} est apparu en premier sur Gazzetta.",
        f'{TEXT} <a href="{URL}#more-7">Czytaj dalej</a>',
        f'{P}<a href="/ponte?utm_source=rss">Lees verder »</a>',
        f"{TEXT} Weiterlesen →",
        f"{TEXT} Testo completo: {URL}",
        f'{P}<ul><li><a href="/b">Il porto chiude per un mese</a></li></ul>',
        f"<span>{TITLE}</span> <span>admin</span> <span>Mer, 04/03/2026 - 10:30</span>{P}",
        f"<div>Inviato da admin il Mer, 04/03/2026 - 10:30</div>{P}",
        '<div class="field field-name-field-tags field-type-taxonomy-term-reference">Ponti</div>'
        f'<div class="field field-name-body"><div class="field-label">Testo:</div>{P}</div>',
        f'<div class="field field--type-datetime">4 marzo</div>{P}',
        f"{{gallery}}foto/ponte nuovo{{/gallery}}{TEXT} {{jcomments on}}",
        f"{{tab Lavori}}{TEXT}{{/tabs}}",
        f"{{dailymotion}}x7abc{{/dailymotion}} {TEXT} {{mappa lat=45}}",
        f"<p>{{condividi}}</p>{P}",
        f'<p>{{"@type": "NewsArticle"}}</p>{P}',
        f'<figure><img src="a.jpg"><p>Il cantiere</p></figure>{P}',
        f'<p><img src="a.jpg"><em>Il cantiere ieri (foto Rossi)</em></p>{P}',
        f"<p>Il cantiere ieri. Foto: Mario Rossi/Ansa</p>{P}",
        f"<p>Il cantiere © Ansa</p>{P}",
        f"<p>{TITLE} admin 4 marzo 2026</p>{P}",
        f'{P}<ul class="links inline"><li>Accedi per commentare</li></ul>',
        f'<p class="x">{{banner 3}}</p>{P}',
        f"{TEXT} This email address is being protected from spambots. You need JavaScript on.",
        f"<p>Foto di Mario Rossi</p>{P}",
        f"<p>Nella foto: il cantiere</p>{P}",
        f"Il cantiere (Photo by Ada Rossi/Getty Images) {TEXT}",
    ],
)
def test_one_item_is_enough_to_know_debris_by_its_shape(item, markup):
    assert item(inside(markup)).summary == TEXT


@pytest.mark.parametrize(
    "markup",
    [
        *("null", "<p>NULL</p>", "undefined", "[object Object]", "{}"),
        '{"id": 7, "text": "<p>Uno</p><p>Due</p>"}',
        '[{"type":"paragraph","children":[{"text":"Uno e du…',
        f'<a href="{URL}">{TITLE}</a> <font>la Repubblica</font>',
        '<ul><li><a href="/b">Il porto chiude oggi</a> Il Faro<li><a href="/c">Tre navi ferme</a>',
    ],
)
def test_a_text_with_no_words_of_the_article_is_no_excerpt(item, markup):
    assert item(inside(markup)).summary is None


@pytest.mark.parametrize(
    "markup",
    [
        "Il modulo si scarica da https://comune.example/modulo",
        f'<a href="{URL}">Nessun ferito nel crollo</a>',
        f'Ieri la firma. <a href="{URL}">Oggi si parte.</a>',
        'Ieri la firma. <a href="/bando">Il bando</a>',
        '<a href="/ada">Ada Maria Rossi</a> è la nuova sindaca',
        '<ul><li><a href="/b">Il bando comunale</a> scade domani.</li></ul>',
        f"{TITLE}, scrive Gazzetta.",
        "Sabato 7 marzo 2026 - 21:00",
        "Scrivi {nome} nel modulo, con {x = 3} e {a, b}.",
        '{"a": 1} è un oggetto JSON.',
        "Null e zero non sono uguali.",
        "Il sindaco (foto Ansa) ha firmato.",
        "Apre la mostra (foto Rossi). Ci sono cento opere.",
        f"Nessun ferito nel crollo {URL}",
        "Crolla un muro in centro (FOTO)",
        "Il cantiere ieri (foto Rossi)",
    ],
)
def test_words_of_a_similar_shape_stay(item, markup):
    words = " ".join("".join(p.rpartition(">")[2] for p in markup.split("<")).split())
    assert item(inside(markup)).summary == words


@pytest.fixture
def summaries(rss):
    def read(texts):
        items = [
            inside(text.replace("TITLE", f"Titolo {n}"), f"Titolo {n}", f"{URL}{n}")
            for n, text in enumerate(texts)
        ]
        document = read_feed(rss(*items).encode(), URL)
        # A poll cleans only what has changed, so each item must come out the same on its own.
        alone = [read_feed(rss(*items).encode(), URL).clean(item) for item in document.raw.items]
        assert alone == document.entries
        return [entry.summary for entry in alone]

    return read


@pytest.mark.parametrize(
    "form",
    [
        "{} Iscriviti al nostro canale. È gratis!",
        "<p>{}</p><p>Abonnieren Sie unseren Newsletter</p>",
        "<p>Sostieni il giornalismo locale</p>{}",
        '{} Seguici su <a href="https://t.me/g">Telegram</a>',
        "<p>Pubblicità</p>{}",
        "{} Commenta TITLE sul forum",
    ],
)
def test_a_line_on_every_item_is_the_sites(summaries, form):
    assert summaries([*map(form.format, TEXTS), form.format("")]) == [*TEXTS, None]


@pytest.mark.parametrize("line", ["\nSeguici in rete", " - Leggi su G.it", " | Gazzetta"])
def test_a_closing_line_needs_no_full_stop_before_it(summaries, line):
    texts = [text.rstrip(".") for text in TEXTS]
    assert summaries([text + line for text in texts]) == texts


def test_a_closing_line_is_learnt_from_the_texts_that_are_short_enough_to_show_it(summaries):
    long = [" ".join(f"Frase {n} di {name}." for n in range(60)) for name in "abcde"]
    assert summaries([f"{text} Seguici sui social." for text in TEXTS + long])[:4] == TEXTS


@pytest.mark.parametrize(
    "texts",
    [
        [f"{text} Indagano i carabinieri." for text in TEXTS[:2]],
        [*(f"{text} Indagano i carabinieri." for text in TEXTS[:3]), *TEXTS],
        [f"{TEXT} Indagano i carabinieri."] * 4,
        [f"San Donà di Piave - {text}" for text in TEXTS],
        [f"Il dott. {text}" for text in TEXTS],
        [f"ROMA - {text} […]" for text in TEXTS],
        [f"{text} Massima di {n} gradi." for n, text in enumerate(TEXTS)],
    ],
)
def test_words_that_some_articles_share_stay(summaries, texts):
    assert summaries(texts) == texts


def test_a_programs_word_for_nothing_is_no_category(item):
    names = "".join(f"<category>{name}</category>" for name in ("NULL", "undefined", "None"))
    assert item(inside(TEXT) + names).categories == ("None",)


@pytest.mark.parametrize("escape", ["\x1b", "&#27;"])
def test_terminal_colours_are_left_out_of_a_title(item, escape):
    assert item(inside("", f"{escape}[1;32mPonte{escape}[0m [32m]")).title == "Ponte [32m]"


def test_json_authors_may_be_one_object(entries):
    feed = {"title": "G", "items": [{"url": "/a", "title": "A", "authors": {"name": "Ada"}}]}
    assert entries(json.dumps(feed))[0].author == "Ada"


@pytest.mark.parametrize(
    ("link", "file", "is_picture"),
    [
        ("https://www.facebook.com/gazzetta", "facebook_grande.jpg", False),
        ("https://x.com/gazzetta", "x-lg.png", False),
        ("https://t.me/gazzetta", "canale-icon.png", False),
        ("/", "instagram-round-white.png", False),
        ("https://www.facebook.com/gazzetta/posts/1", "corso-facebook-anziani.jpg", True),
        ("https://twitter.com/ada/status/1", "schermata.png", True),
    ],
)
def test_a_networks_icon_is_no_picture(item, link, file, is_picture):
    entry = item(inside(f'{P}<a href="{link}"><img src="/i/{file}"></a>'))
    assert bool(entry.image_url) == is_picture


@pytest.mark.parametrize(
    ("built", "written", "expected"),
    [
        ("2026-04-01T12:00:00+02:00", "2026-03-20 10:00", "09:00"),
        ("2026-07-14T12:00:00-04:00", "2026-07-14 11:55", "15:55"),
        ("2026-07-14T12:00:00+05:30", "2026-07-14 11:55", "06:25"),
        ("Tue, 14 Jul 2026 10:00:00 GMT", "2026-07-14 11:55", "09:55"),
        ("Tue, 14 Jul 2026 10:00:00 GMT", "2026-07-14 09:55", "09:55"),
        ("2026-07-14T12:00:00-04:00", "2026-07-14 15:55", "15:55"),
        ("2026-07-14T12:00:00+02:00", "2026-07-14T09:55Z", "09:55"),
        ("2026-07-14 12:00", "2026-07-14 11:55", "11:55"),
    ],
)
def test_the_build_time_shows_the_zone_of_dates_that_have_none(item, built, written, expected):
    entry = item(f"<title>A</title><pubDate>{written}</pubDate>", f"<pubDate>{built}</pubDate>")
    assert f"{entry.published_at:%H:%M}" == expected
