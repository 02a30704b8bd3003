import gzip

import pytest

from youfeed.errors import LimitExceeded

LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
QUOTED = '"b"'
EXCESSES = {
    "larger than 15 MiB": lambda rss: b" " * (15 * 2**20 + 1),
    "unpacks to more": lambda rss: gzip.compress(b" " * 2**24, 1),
    "to more than 15": lambda rss: gzip.compress(b" " * 2**23, 1) * 2,
    "20,000 entries": lambda rss: rss(*[""] * 20_001),
    "500,000 elements": lambda rss: rss("<a></a>" * 500_001),
    "nested more than 256": lambda rss: rss("<a>" * 300 + "</a>" * 300),
    "nested too deep": lambda rss: '{"items":' + "[" * 100_000,
    "4,096 characters": lambda rss: f'<!DOCTYPE rss [<!ENTITY e0 "ha">{LAUGHS}]>' + rss("&e9;"),
    "262,144 characters": lambda rss: (
        f'<!DOCTYPE a [<!ENTITY e "{"a" * 999}">]>' + rss("&e;" * 999)
    ),
    "5,000 entities": lambda rss: "<!DOCTYPE a [" + '<!ENTITY e "a">' * 5001 + "]>" + rss(),
    "2,048 characters": lambda rss: rss("").replace("shop.example", "a" * 3000),
    "200 namespaces": lambda rss: rss(
        f"<a {' '.join(f'xmlns:a{n}={QUOTED}' for n in range(201))}/>"
    ),
}


@pytest.mark.parametrize("limit", EXCESSES)
def test_excess_is_refused_by_name(rss, entries, limit):
    with pytest.raises(LimitExceeded, match=limit):
        entries(EXCESSES[limit](rss))


def test_long_fields_are_bounded(item):
    names = ("title", "description", "author", "link", "guid", "pubDate")
    entry = item("".join(f"<{name}>{'parola ' * 50_000}</{name}>" for name in names))
    assert len(entry.title) <= 500
    assert len(entry.summary) <= 300
    assert len(entry.author) <= 200
    assert len(entry.guid) <= 2048
    assert entry.url is None


def test_long_guids_stay_distinct(item):
    first, second = (item(f"<title>A</title><guid>{'a' * 3000}{n}</guid>") for n in (1, 2))
    assert first.guid != second.guid


def test_podcast_of_ten_megabytes_is_ordinary(rss, entries):
    notes = f"<description><![CDATA[<p>{'Note della puntata. ' * 100}</p>]]></description>"
    feed = rss(*(f"<title>Q&A {n}</title>{notes}" for n in range(5000)))
    assert len(feed) > 10**7
    assert len(entries(feed)) == 5000


# Each would take minutes if its cost grew with the square of its length.
@pytest.mark.parametrize(
    "unit",
    [
        "[a ",
        "[embed]",
        "<p class='caption'>",
        "The post ",
        "<a>",
        '<a ="',
        '<img ="<img " ',
        "=",
        "\u0301\u0316",
        "<video>",
        "<!--",
        "{gallery}",
        "{abc}x",
        "A. ",
        "<li><a href=/x>a b c</a>",
    ],
)
def test_repetitive_markup_is_read(item, unit):
    markup = "<a " + unit * (190_000 // len(unit)) + "<"
    assert item(f"<title>A</title><description><![CDATA[{markup}]]></description>").title == "A"
