import pytest

from youfeed.errors import FormatError
from youfeed.parsing.feeds import read_feed

URL = "https://gazzetta.example/feed"
REST = "<link>https://g.example/?a=1&amp;b=2</link><pubDate>2026-03-04T10:30:00Z</pubDate>"
FAULTS = [
    "<description>a&nbsp;b &egrave; &nosuch; & c &#0; &#xD800; &#99999999;</description>",
    "<description>a<br>b <img src=x.jpg><p>c</description>",
    "<description><b><i>a</b></i></div></description>",
    "<description>1 < 2, <3, <info@g.example>, <? and <!-- too</description>",
    "<description><![CDATA[never closed</description>",
    "<description><![CDATA[a <![CDATA[b]]> <br> c]]></description>",
    "<description>a ]]> b</description>",
    "<description><?xml version='1.0'?><!DOCTYPE html><html></description>",
    "<description>never closed",
    '<enclosure url="https://g.example/a.jpg" type="image/jpeg">',
    "<enclosure url=https://g.example/a.jpg length=0 hidden />",
    '<enclosure url="a.jpg" url="b.jpg"type="image/jpeg"/>',
    '<category domain="a<b>c">x</category>',
    '<category domain="say "so" then">x</category>',
    '<category domain="never closed>x</category>',
    "<category>x</Category>",
    "<category>x</tag>",
    "</p></category>",
    "<nowhere:declared>x</nowhere:declared>",
    "<a:b:c>x</a:b:c><1st>x</1st><città>x</città>",
    "<!-- a -- b --><!-- <![CDATA[x]]> -->",
    "<br /><b>Warning</b>: Undefined index in <b>/feed.php</b> on line <b>9</b><br>",
]


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_in_every_item_costs_no_entry_and_no_field(rss, fault):
    # More items than elements may be nested.
    items = [f"{fault}<title>B&amp;B {n}</title>{REST}" for n in range(270)]
    document = read_feed(rss(*items).encode(), URL)
    assert [entry.title for entry in document.entries] == [f"B&B {n}" for n in range(270)]
    assert {entry.url for entry in document.entries} == {"https://g.example/?a=1&b=2"}
    assert all(entry.published_at for entry in document.entries)
    assert document.raw.complete
    assert document.raw.repairs


@pytest.mark.parametrize(
    "damage",
    [
        lambda feed: f"<br><b>Notice</b>: <!-- <rss> --> x\n<?xml version='1.0'?>{feed}",
        lambda feed: f"<html><body>{feed}</body></html>",
        lambda feed: f"{feed}<script>a < b && c</script><!-- cached -->\x00",
        lambda feed: feed.replace("</rss>", ""),
        lambda feed: feed.replace("</channel>", ""),
        lambda feed: feed.replace("</item>", ""),
        lambda feed: feed.replace("</item>", "", 1),
        lambda feed: feed.replace("</item>", "</item></item>"),
        lambda feed: feed.replace("</item>", "</item></channel>", 1),
        lambda feed: feed.replace("</item>", "</item></channel></rss>", 1),
        lambda feed: feed.replace("</item>", "</item></channel></rss><rss><channel>", 1),
        lambda feed: feed.replace("</item>", "").replace(
            "</channel>", "</item>" * 3 + "</channel>"
        ),
        lambda feed: feed.replace("Gazzetta</title>", "Gazzetta"),
        lambda feed: feed.replace("<item>", '<atom:link href="x"><image><item>', 1),
        lambda feed: feed.replace("item>", "ITEM>").replace("title>", "Title>"),
    ],
)
def test_damaged_structure_keeps_every_entry(rss, entries, damage):
    feed = damage(rss(*(f"<title>{title}</title>" for title in "ABC")))
    assert [entry.title for entry in entries(feed)] == ["A", "B", "C"]


def test_pasted_html_keeps_its_words_and_picture(item):
    entry = item('<description>Uno<br>due <img src="/a.jpg" alt="a"> & tre</description>')
    assert (entry.summary, entry.image_url) == ("Uno due & tre", "https://gazzetta.example/a.jpg")


def test_references_to_windows_quotes_and_surrogates_are_read(item):
    assert item("<title>l&#146;ora &#55357;&#56832; &euro;</title>").title == "l’ora 😀 €"


def test_entities_of_a_dtd_are_applied_and_files_are_not_read(rss, entries, tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    dtd = f'<!DOCTYPE rss [<!ENTITY a "Eco"><!ENTITY b SYSTEM "{secret.as_uri()}">]>'
    assert entries(dtd + rss("<title>&a;&b;</title>"))[0].title == "Eco"


def test_cut_off_feed_keeps_whole_entries_and_says_it_is_incomplete(rss):
    feed = rss("<title>A</title>", "<title>B</title><description><![CDATA[Testo]]></description>")
    for end in range(feed.index("</item>") + 7, feed.rindex("</item>")):
        document = read_feed(feed[:end].encode(), URL)
        assert [entry.title for entry in document.entries] == ["A"]
        assert not document.raw.complete


def test_feedburner_tag_is_not_the_end_of_a_cut_off_atom_feed():
    entry = "<entry><title>A</title><feedburner:origLink>/a</feedburner:origLink>"
    document = read_feed(f"<feed>{entry}</entry>{entry}".encode(), URL)
    assert (len(document.entries), document.raw.complete) == (1, False)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "empty"),
        ("<!doctype html><html><script>'<rss>'</script><feed></feed></html>", "web page"),
        ("Service unavailable", "not RSS, Atom or JSON Feed"),
        ('{"error": 1}', "not a JSON Feed"),
        ('{"items": [', "malformed or cut off"),
        ("<rss><channel><item><title>A", "cut off"),
        (b"\x1f\x8bnonsense", "damaged gzip"),
    ],
)
def test_what_is_no_feed_is_refused_with_the_cause(entries, body, cause):
    with pytest.raises(FormatError, match=cause):
        entries(body)


def test_feed_with_no_items_is_a_feed(rss, entries):
    assert entries(rss()) == []
