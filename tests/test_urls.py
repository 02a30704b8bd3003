from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from youfeed.errors import BadUrl
from youfeed.urls import Url, looks_secret, parse_host, readings, shown, without_tokens


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("HTTP://Ansa.IT:80", "http://ansa.it/"),
        ("https://città.it./però?q=a b#top", "https://xn--citt-3na.it/per%C3%B2?q=a%20b"),
        ("http://a.it/f?x=%2F&y=%7e", "http://a.it/f?x=%2F&y=%7e"),
        ("http://a.it/a/%2E%2e/membri/./x", "http://a.it/membri/x"),
        ("http://2130706433/", "http://127.0.0.1/"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("http://0177.0.0.1/", "http://127.0.0.1/"),
        ("http://①②⑦.0.0.1/", "http://127.0.0.1/"),
        ("http://[::FFFF:7f00:1]/", "http://127.0.0.1/"),
        ("http://[0:0::1]:81/", "http://[::1]:81/"),
    ],
)
def test_an_address_has_one_spelling(written, stored):
    assert Url.parse(written).full == stored


@pytest.mark.parametrize(
    "source",
    [
        *("", "not a url", "ansa", "ftp://a.it/", "file:///etc/passwd", "javascript:alert(1)"),
        *("http://", "http://a.it:99999/", "http://999.1.1.1/", "http://a b.it/", "me@a.it"),
        *("http://a.it\\@b.it/", "http://a.it/" + "x" * 3000, "mailto:me@a.it"),
    ],
)
def test_what_is_no_address_is_refused(source):
    with pytest.raises(BadUrl):
        readings(source)


def test_a_bare_domain_is_tried_with_https_first_and_with_or_without_www():
    assert " ".join(map(str, readings("ansa.it"))) == (
        "https://ansa.it/ https://www.ansa.it/ http://ansa.it/ http://www.ansa.it/"
    )
    assert str(readings("feed://www.a.it:81/rss")[1]) == "https://a.it:81/rss"
    assert [str(url) for url in readings("feed:https://a.it/rss")] == ["https://a.it/rss"]
    assert [str(url) for url in readings("@ada@toot.example")] == ["https://toot.example/@ada"]


def test_passwords_are_not_shown_and_stay_on_their_site():
    url = Url.parse("https://me:s3cret@a.it/feed")
    assert (str(url), shown(url.full)) == ("https://a.it/feed", "https://me:***@a.it/feed")
    assert url.join("/other").userinfo == "me:s3cret"
    assert url.join("https://b.it/").userinfo == url.join("http://a.it/").userinfo == ""
    with pytest.raises(BadUrl) as refusal:
        readings("ftp://me:s3cret@a.it/")
    assert "s3cret" not in str(refusal.value)


def test_a_host_may_be_pasted_in_any_form():
    forms = ("A.it", "*.a.it", "a.it:8080", "https://a.it/feed", "a.it.")
    assert {parse_host(form) for form in forms} == {"a.it"}


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(["", "http://", "https://a.it/", "http://[", "u:p@"]), st.text(max_size=30))
def test_a_stored_address_reads_back_as_itself(start, rest):
    with suppress(BadUrl):
        for url in readings(start + rest):
            assert url.full.isascii()
            assert Url.parse(url.full) == url


@pytest.mark.parametrize(
    ("query", "seen"),
    [
        ("token=abc&lang=it", "token=***&lang=it"),
        ("feed=rss2&api_key=k", "feed=rss2&api_key=***"),
        ("X-Amz-Signature=a%2Fb", "X-Amz-Signature=***"),
        ("feed=3f9a1c77e0b24d58a6&user=ada", "feed=***&user=ada"),
        ("u=123e4567-e89b-12d3-a456-426614174000", "u=***"),
        ("3f9a1c77e0b24d58a6", "***"),
        ("url=https%3A%2F%2Fb.it%2F%3Ftoken%3Dabc", "url=***"),
        ("author=rossi&keyword=elezioniamministrative2026&design=2", None),
        ("channel_id=UC4a1b2c3d4e5f6g7h8i9j0k", None),
    ],
)
def test_a_token_in_a_query_is_hidden_within_any_sentence(query, seen):
    sentence = "It failed (https://a.it/feed?{}), like https://a.it/?{}."
    assert without_tokens(sentence.format(query, query)) == sentence.format(*[seen or query] * 2)


@pytest.mark.parametrize(
    ("path", "seen"),
    [
        ("/private/123e4567-e89b-12d3-a456-426614174000.rss", "/private/***"),
        ("/feeds/3f9a1c77e0b2/rss", "/feeds/***/rss"),
        ("/feeds/kQzXbTnRwLpVaYdM.xml", "/feeds/***"),
        ("/token/abc/feed?key=1", "/token/***/feed?key=***"),
        ("/sito/notizie/topnews/topnews_rss.xml", None),
        ("/rss/homepage/rss2.0.xml", None),
        ("/feeds/1234567890123456789/posts/default", None),
        ("/IlFattoQuotidianoCronaca/ilsole24ore2026", None),
        ("/channel/UC4a1b2c3d4e5f6g7h8i9j0k", None),
    ],
)
def test_what_looks_secret_in_a_path_is_what_is_hidden(path, seen):
    assert without_tokens(f"See (https://a.it{path}).") == f"See (https://a.it{seen or path})."
    assert looks_secret(Url.parse(f"https://a.it{path}")) is bool(seen)
