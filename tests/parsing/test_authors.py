import pytest

from youfeed.parsing import feeds


@pytest.fixture
def author(item):
    return lambda written: item(f"<title>A</title><author>{written}</author>").author


@pytest.mark.parametrize(
    "prefix",
    [
        *("di ", "Di: ", "by ", "By ", "BY ", "Written by ", "Posted by: ", "Autore: "),
        *("A cura di ", "Scritto da ", "Testo di ", "dal nostro inviato "),
    ],
)
def test_opening_of_a_byline_is_left_out(author, prefix):
    assert author(f"{prefix}Luigi Di Maio") == "Luigi Di Maio"


def test_a_desk_or_initials_are_no_surname(author):
    assert author("Di Redazione") == "Redazione"
    assert author("di F.Q.") == "F.Q."


@pytest.mark.parametrize(
    "name",
    [
        *("Di Maio", "di Maio", "Di Maio Luigi", "DI MAIO LUIGI", "Diana Neri", "Byron Lee"),
        *("Da Empoli Giuliano", "Autorevole", "Unknown Pleasures", "ada.neri@g.example"),
        "infortuni@g.example",
    ],
)
def test_name_that_opens_alike_stays_whole(author, name):
    assert author(name) == name


@pytest.mark.parametrize(
    "written",
    [
        *("no-reply@g.example", "DoNotReply@g.example", "non.rispondere@g.example", "-"),
        *("news-noreply@g.example", "webmaster@g.example", "noreply@blogger.com (Unknown)"),
        *("noreply@g.example ()", "noreply@g.example (noreply@g.example)"),
    ],
)
def test_address_that_reaches_nobody_is_no_author(author, written):
    assert author(written) is None


def test_source_with_no_author_leaves_the_feeds(atom):
    inside = "<title>A</title><source><title>Agenzia</title></source>"
    assert atom(inside, feed="<author><name>Ada</name></author>").author == "Ada"


def test_rss_item_does_not_inherit_the_channels_author(item):
    assert item("<title>A</title>", "<author>Ada</author>").author is None


def test_fallback_lets_atom_entries_inherit_too():
    feed = """<feed xmlns="http://www.w3.org/2005/Atom"><author><name>Ada</name></author>
        <entry><title>A</title></entry>
        <entry><title>B</title><source><author><name>Ugo</name></author></source></entry></feed>"""
    items = feeds.read_with_feedparser(feed, "https://g.example/").items
    assert [item.read().authors for item in items] == [["Ada"], ["Ugo"]]
