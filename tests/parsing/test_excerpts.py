"""What is left out of an excerpt, each rule beside the words that it must spare."""

import html
import json

import pytest

TITLE = "Il ponte riapre al traffico"
TEXT = "I lavori sono finiti con un mese di anticipo."
P = f"<p>{TEXT}</p>"


@pytest.fixture
def excerpt(item):
    def read(markup, title=TITLE, more=""):
        inside = f"<title>{title}</title><description>{html.escape(markup)}</description>"
        return item(inside + more).summary

    return read


@pytest.mark.parametrize(
    "markup",
    [
        f'{P}<p>The post <a href="/a">{TITLE}</a> appeared first on <a href="/">Eco</a>.</p>',
        f"{P}<p>The post {TITLE} first appeared on Eco.</p>",
        f"{P}<p>The post Another title appeared first on Gazzetta.</p>",
        f"{TEXT}\nL&#8217;articolo {TITLE} proviene da Eco.",
        f"<p>L'articolo {TITLE} sembra essere il primo su Eco.</p>{P}",
        f"{P}<p>Il post «{TITLE}» è apparso per la prima volta su Eco.</p>",
        f'{P}<p>The post Another title appeared first on <a href="/">Eco</a>.</p>',
        f"{P}<p>Questo articolo {TITLE} è stato pubblicato su Eco.</p>",
        f"{P}<p>L'articolo {TITLE} è tratto da Eco.</p>",
        f"{P}<p>Copyright © 2026 Eco S.r.l. Tutti i diritti riservati.</p>",
        f"{P}<p>This article originally appeared on Eco.</p>",
        f"{P}<p>Questo articolo è stato pubblicato originariamente su Eco.</p>",
        f"<p>Leggi anche: <a href='/b'>Il ponte chiude</a></p>{P}",
        f"<p>Tempo di lettura: 2 minuti</p>{P}",
        f"{TEXT} © Riproduzione riservata",
        f"{P}RIPRODUZIONE RISERVATA ©",
        f'{P}<div class="sharedaddy"><div>Condividi:</div><a href="/f">Facebook</a></div>',
    ],
)
def test_footer_is_left_out(excerpt, markup):
    assert excerpt(markup) == TEXT


@pytest.mark.parametrize(
    "tail",
    [
        '<a href="/a">Leggi tutto &raquo;</a>',
        '<a href="/a">leggi tutto</a>',
        '[<a href="/a">Continua</a>]',
        '<p><a href="/a"><b>READ MORE</b></a></p>',
        f'<a href="/a">Continue reading <span class="screen-reader-text">{TITLE}</span> →</a>',
        f'<a href="/a">Read more about {TITLE}</a>',
        '<a href="/a">Read the full story at Eco</a>.',
        "Continua a leggere...",
        "[Leggi tutto]",
        "(continua)",
        '<a class="more-link" href="/a">Vai avanti</a>',
        '<br><a href="/a">Approfondisci</a>',
        "(read more)",
        "(altro…)",
        '<p><a href="/a">Source</a></p>',
        '<a href="/a">Per saperne di più</a>',
        '<a href="/a">Learn more</a>',
        "<p>Leggi l'articolo completo.</p>",
        f'Leggi tutto: <a href="/a">{TITLE}</a>',
        'Continua a leggere su <a href="/">Eco.it</a>',
        "Continue reading on Medium »",
    ],
)
def test_invitation_to_read_on_is_left_out(excerpt, tail):
    assert excerpt(f"{TEXT} {tail}") == TEXT


@pytest.mark.parametrize(
    "markup",
    [
        f'<figure><img src="a.jpg"><figcaption>Il cantiere</figcaption></figure>{P}',
        f'<div class="wp-caption left"><div><img src="a.jpg"></div>Il cantiere</div>{P}',
        f'<table class="tr-caption-container"><tr><td class="tr-caption">Ieri</td></tr></table>{P}',
        f"<span class='photo-credit'>Ansa</span>{TEXT}",
        f'<p class="didascalia">Il cantiere</p>{P}',
        f"<p>(Foto: Archivio Eco)</p>{P}",
        f'[caption id="a" width="300"]<img src="a.jpg"> Il cantiere[/caption]{TEXT}',
    ],
)
def test_caption_is_left_out(excerpt, markup):
    assert excerpt(markup) == TEXT


@pytest.mark.parametrize(
    "markup",
    [
        f"[et_pb_section fb_built=&#8221;1&#8243;][et_pb_text]{TEXT}[/et_pb_text]",
        f"[fusion_text]{TEXT} [fusion_separator top=”1",
        f"[vc_raw_html]JTNDcCUzRQ==[/vc_raw_html]{TEXT}",
        f"[embed]https://v.example/1[/embed]{TEXT}",
        f'[gallery ids="1,2"]{TEXT}[tabella id="3" /]',
        f"[ad_1] {TEXT} [ad_2]",
        f"[video_player id=3]{TEXT}",
        f"[dropcap]I[/dropcap]{TEXT[1:]}",
    ],
)
def test_shortcodes_are_left_out(excerpt, markup):
    assert excerpt(markup) == TEXT


@pytest.mark.parametrize(
    "markup",
    [
        f"<h1>{TITLE.upper()}.</h1>{P}",
        f"<b>{TITLE}</b><br>{TEXT}",
        f"<a href='/'>Gazzetta</a><br><a href='/a'>{TITLE}</a>{P}",
        f"{TITLE} - {TEXT}",
        f"{TITLE}. {TEXT}",
        f"<h2>{TEXT}</h2>{P}",
        f"<p>{TEXT[:30]}…</p>{P}",
        f"{TEXT} {TEXT}",
    ],
)
def test_title_or_standfirst_is_not_said_twice(excerpt, markup):
    assert excerpt(markup) == TEXT


@pytest.mark.parametrize(
    "sentence",
    [
        "L'articolo 5 proviene da una direttiva europea.",
        "The post office appeared first on the list of closures.",
        "This article originally appeared to be about taxes, but it is about the bridge.",
        "Questo articolo del codice è tratto da una direttiva.",
        "Copyright e brevetti: tutti i diritti riservati agli autori.",
        "Gazzetta compie cento anni.",
        "Le voci sono tre: casa, lavoro e (altro)",
        "Leggi anche tu il bando.",
        "Foto e video del cantiere.",
        "Il tempo di lettura medio è di 2 minuti.",
        "Il museo vende una riproduzione riservata.",
        "Prima di firmare il contratto, leggi tutto",
        "Il consiglio del notaio è uno solo: leggi tutto.",
        "Ha novant'anni. Continua a leggere.",
        "Ha novant'anni. Continua a leggere un romanzo a settimana.",
        "Ha novant'anni. Continua a leggere su carta.",
        "Children should read more",
        "Il notaio dice: «Prima di firmare leggi tutto»",
        "La gara è a due frazioni (una breve e una continua)",
        "[VIDEO] Disse «un pò [sic] di pazienza» [ndr: ieri] su [nome_utente] [1] […]",
        "[video] La formula è a[i] con [n=30].",
        f"{TITLE} dopo due anni.",
        f"{TITLE}: lo ha deciso il sindaco.",
        "Vergogna. Vergogna. Lo gridano in piazza.",
        "Il sindaco ha detto che il ponte apre. Il sindaco ha detto che il porto chiude.",
    ],
)
def test_sentence_in_similar_words_stays(excerpt, sentence):
    assert excerpt(f"<p>{sentence}</p>") == sentence


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('Prima di firmare, <a href="/a">leggi tutto</a>.', "Prima di firmare, leggi tutto."),
        ('Lo dice una <a href="/a">fonte</a>.', "Lo dice una fonte."),
        ('<a href="/a">Leggi tutto</a> il bando.', "Leggi tutto il bando."),
        ('Vedi. <a href="/a">Continua la protesta</a>', "Vedi. Continua la protesta"),
        ("L'articolo 5 proviene da <a>una legge</a>.", "L'articolo 5 proviene da una legge."),
        (f'<div class="post has-caption tag-credit">{P}</div>', TEXT),
        (f'<div class="caption">{P}', TEXT),
        ("<figcaption>Il cantiere</figcaption>", "Il cantiere"),
    ],
)
def test_markup_of_a_similar_shape_keeps_its_words(excerpt, markup, expected):
    assert excerpt(markup) == expected


def test_marked_invitation_is_left_out_of_a_text_that_was_cut_short(excerpt):
    assert excerpt("I lavori sono finiti con Leggi tutto »") == "I lavori sono finiti con"


def test_dateline_is_not_the_title_said_twice(excerpt):
    assert excerpt(f"Roma - {TEXT}", title="Roma") == f"Roma - {TEXT}"


def test_footer_is_told_from_a_sentence_before_it_that_opens_alike(excerpt):
    sentence = "L'articolo 18 resta."
    assert excerpt(f"{sentence} L'articolo Altro proviene da Gazzetta.") == sentence


def test_footer_that_the_limit_would_cut_is_left_out(excerpt):
    text = " ".join(f"parola{n}" for n in range(32))
    assert excerpt(f"{text} The post {TITLE} appeared first on Eco.") == text


@pytest.mark.parametrize("summary", [TITLE, "<a href='/a'>Leggi tutto</a>", "[vc_row] […]"])
def test_summary_with_no_words_of_its_own_gives_way_to_the_content(excerpt, summary):
    assert excerpt(summary, more=f"<content:encoded>{TEXT}</content:encoded>") == TEXT
    assert excerpt(summary) is None


@pytest.mark.parametrize(
    ("attribute", "written", "expected"),
    [
        ('type="text"', "Scrivi <b> e </b>, o &amp;", "Scrivi <b> e </b>, o &amp;"),
        ("", "Scrivi <b> e poi </b>", "Scrivi <b> e poi </b>"),
        ("", "<p>Un <b>testo</b></p>", "Un testo"),
        ("", 'Un <a href="/a">testo</a>', "Un testo"),
        ("", "In citt&agrave;", "In città"),
    ],
)
def test_atom_summary_is_text_unless_it_is_surely_html(atom, attribute, written, expected):
    inside = f"<title>A</title><summary {attribute}>{html.escape(written)}</summary>"
    assert atom(inside).summary == expected


@pytest.mark.parametrize(
    ("written", "expected"), [("Usa <b> e </b>", "Usa <b> e </b>"), ("<p>Testo</p>", "Testo")]
)
def test_json_summary_is_text_unless_it_is_wrapped_in_html(entries, written, expected):
    feed = {"title": "G", "items": [{"url": "/a", "title": "A", "summary": written}]}
    assert entries(json.dumps(feed))[0].summary == expected
