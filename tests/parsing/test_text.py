import html

import pytest

from youfeed.parsing.text import shorten


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("\n  Due\n\trighe\xa0 ", "Due righe"),
        ("<b>Roma</b>, <em>caos</em><br/>bus", "Roma, caos bus"),
        ('<span class="live">Diretta', "Diretta"),
        ('<img src="a.gif"> Diretta', "Diretta"),
        ("The <video> and <img> elements", "The <video> and <img> elements"),
        ("Vec<String> se a<b e c>d", "Vec<String> se a<b e c>d"),
        ("<<A presto>>", "<<A presto>>"),
        ("<<<b>No</b>>>", "<<No>>"),
        ("<![CDATA[Sale & pepe]]>", "Sale & pepe"),
        ("Novit&amp;agrave; d&#039;estate", "Novità d'estate"),
        ("R&D, ?a=1&copy=2", "R&D, ?a=1&copy=2"),
        ("L\\'anno di C:\\dati", "L'anno di C:\\dati"),
        ("ca\xadsa\u200b \u202ee\u0300", "casa è"),
        ("👩\u200d🚒 al lavoro", "👩\u200d🚒 al lavoro"),
    ],
)
def test_title_is_plain_text(item, written, expected):
    assert item(f"<title>{html.escape(written)}</title>").title == expected


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ('<title type="text">&lt;b&gt;a&lt;/b&gt;</title>', "<b>a</b>"),
        ('<title type="html">&lt;b&gt;a&lt;/b&gt; &amp;amp; b</title>', "a & b"),
        ('<title type="html">On &amp;lt;br&amp;gt;</title>', "On <br>"),
        ('<title type="xhtml"><x:div xmlns:x="x">a <x:b>&lt;b&gt;</x:b></x:div></title>', "a <b>"),
    ],
)
def test_atom_title_follows_its_type(atom, title, expected):
    assert atom(title).title == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("<h2>Uno</h2><ul><li>due</li><li>t<b>re</b></li></ul>", "Uno due tre"),
        ("<script>if (a<b) x()</script><!-- <p>no</p> -->Testo", "Testo"),
        ("<!--[if mso]><xml><w:View>Normal</w:View></xml><![endif]--><o:p>Testo</o:p>", "Testo"),
        ('<iframe src="https://v.example/1"><p>Testo</p>', "Testo"),
        ('<video src="a.mp4">Non supportato</video>Testo', "Testo"),
        ('<a title="a > b" data-x="<p>c</p>">Testo</a>', "Testo"),
        ("&lt;p&gt;Testo &amp;amp; altro&lt;/p&gt;", "Testo & altro"),
        ("<p>Usa &lt;b&gt;questo&lt;/b&gt;</p>", "Usa <b>questo</b>"),
        ("x < 3 e y > 4", "x < 3 e y > 4"),
        ('Testo <a href="https://g.exa', "Testo"),
        ("In citt&agra...", "In citt..."),
        ("Spese di R&D...", "Spese di R&D..."),
        ("<![CDATA[<p>Testo</p>]]>", "Testo"),
        ("<p>&nbsp;</p>", None),
        pytest.param(f'<img src="data:image/png;base64,{"A" * 300_000}">Testo', "Testo", id="data"),
    ],
)
def test_excerpt_is_plain_text(item, written, expected):
    entry = item(f"<title>A</title><description>{html.escape(written)}</description>")
    assert entry.summary == expected


def test_excerpt_comes_from_the_content_when_the_summary_has_no_words(item):
    inside = (
        "<description>&lt;img src='a.jpg'&gt;</description><content:encoded>Testo</content:encoded>"
    )
    assert item(inside).summary == "Testo"


def test_long_excerpt_is_cut_at_a_word(item):
    summary = item(f"<description>{'&lt;p&gt;parola, &lt;/p&gt;' * 900}</description>").summary
    assert 290 < len(summary) <= 300
    assert summary.endswith(" parola…")


def test_text_without_spaces_fills_the_excerpt():
    assert len(shorten("NHK " + "語" * 400, 300)) == 300


def test_entry_with_no_title_takes_the_start_of_its_excerpt(item):
    entry = item(f"<title> </title><description>{'Una frase. ' * 50}</description>")
    assert len(entry.title) <= 100
    assert entry.summary.startswith(entry.title.removesuffix("…"))


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("<author>ada@g.example (Ada Neri)</author>", "Ada Neri"),
        ('<author>"Ada Neri" &lt;ada@g.example&gt;</author>', "Ada Neri"),
        ("<author><name>Ada</name><email>a@g.example</email></author>", "Ada"),
        ('<author><a href="/ada">Ada</a></author>', "Ada"),
        ("<author>web@g.example</author><dc:creator>Ada</dc:creator>", "Ada"),
        ("<dc:creator>CMS</dc:creator><author>Ada</author>", "Ada"),
        ("<dc:creator>Ada</dc:creator><dc:creator>Ugo</dc:creator>", "Ada, Ugo"),
        ("<author/>", None),
    ],
)
def test_author_is_a_name(item, inside, expected):
    assert item(f"<title>A</title>{inside}").author == expected


def test_caption_is_the_title_only_of_an_entry_with_no_text(item):
    assert item("<media:title>Foto</media:title><description>Testo</description>").title == "Testo"
    assert item("<media:title>Foto</media:title>").title == "Foto"
