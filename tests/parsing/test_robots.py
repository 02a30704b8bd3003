import pytest

from youfeed.parsing.robots import MAX_BYTES, RobotsRules


def parse(text):
    return RobotsRules.parse(text.encode() if isinstance(text, str) else text, "YouFeed")


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("", True),
        ("Disallow: /", True),
        ("<html><body>Not found. Disallow: /</body></html>", True),
        ("User-agent: *\nDisallow:", True),
        ("\ufeffUser-agent: *\rDisallow: /", False),
        ("USER-AGENT : youfeed/2.0 # us\r\n\r\n\tdisallow:/a # all", False),
        ("User-agent: You\nUser-agent: YouFeedBot\nUser-agent: YouFeed-x\nDisallow: /", True),
        ("User-agent: *\nDisallow: /\nUser-agent: YouFeed", True),
        ("User-agent: YouFeed\nDisallow:\nUser-agent: *\nDisallow: /", True),
        ("User-agent: YouFeed\nAllow: /b\nUser-agent: YouFeed\nDisallow: /", False),
        ("User-agent: YouFeed\n\nHost: x\nSitemap: /s\n\nUser-agent: x\nDisallow: /", False),
        ("User-agent: YouFeed\nCrawl-delay: 5\nUser-agent: x\nDisallow: /", False),
        ("User-agent: *\nCrawl-delay: 5\n\nUser-agent: x\nDisallow: /", True),
        ("User-agent: *\nCrawl-delay: 5\n\nDisallow: /", False),
        ("User-agent: *\nDisallow: /".encode("utf-16"), False),
        (b"\xef\xbb\xbfUser-agent: *\nDisallow: /", False),
        (b"# citt\xe0\nUser-agent: *\nDisallow: /", False),
    ],
)
def test_our_group_decides(text, allowed):
    assert parse(text).can_fetch("https://g.example/a") is allowed


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("/a", "/ab", True),
        ("/a", "/A", False),
        ("/a/", "/a", False),
        ("/", "", True),
        ("/", "/robots.txt", False),
        ("/$", "/a", False),
        ("*.xml$", "/a/b.xml", True),
        ("/*.xml$", "/b.xml?x", False),
        ("/*?", "/a?", True),
        ("/*?feed=", "/?feed=rss2", True),
        ("/a;b", "/a;b", True),
        ("//a", "//a", True),
        ("/a", "//a", False),
        ("/città", "/citt%c3%a0", True),
        ("/citt%C3%A0", "/città", True),
        ("/%7Ea", "/~a", True),
        ("/a b", "/a%20b", True),
        ("/a%2Fb", "/a/b", False),
        ("/a%2A", "/a*", True),
        ("/a%2A", "/ab", False),
        ("/a%24", "/a$", True),
        ("/a$b", "/a$b", True),
        ("/" + "*a" * 200 + "b", "/" + "a" * 1000, False),
    ],
)
def test_pattern_matches_as_the_rfc_says(pattern, path, matches):
    rules = parse(f"User-agent: *\nDisallow: {pattern}")
    assert rules.can_fetch(f"https://g.example{path}") is not matches


@pytest.mark.parametrize(
    ("lines", "path", "deciding"),
    [
        ("Allow: /a\nDisallow: /a/b", "/a/b", "Disallow: /a/b"),
        ("Disallow: /a\nAllow: /a", "/a", "Allow: /a"),
        ("Disallow: /%61\nAllow: /ab", "/ab", "Allow: /ab"),
        ("Disallow: /\nAllow: /$", "/", "Allow: /$"),
        ("Disallow: /\nAllow: /index.html", "/", "Disallow: /"),
        ("Disallow: /a", "/b", None),
        ("\n".join(f"Disallow: /{n}" for n in range(500)), "/7x", "Disallow: /7"),
    ],
    ids=range(7),
)
def test_longest_rule_decides_and_is_named(lines, path, deciding):
    assert parse(f"User-agent: *\n{lines}").matching_rule(f"https://g.example{path}") == deciding


@pytest.mark.parametrize(
    ("line", "spacing"),
    [
        ("Crawl-delay: 2.5", 2.5),
        ("Crawl-delay: 0,5", 0.5),
        ("Crawl-delay: 10 seconds", 10),
        ("Crawl-delay: 1\nCrawl-delay: 3", 3),
        ("Crawl-delay: -1\nCrawl-delay: nan\nCrawl-delay: 1e999", 0),
        ("Request-rate: 2 / 1m", 30),
        ("Request-rate: 1/5 0600-0845", 5),
        ("Request-rate: 0/5\nRequest-rate: 1/\nRequest-rate:", 0),
    ],
)
def test_delay_and_rate_give_the_spacing(line, spacing):
    assert parse(f"User-agent: x\nCrawl-delay: 99\nUser-agent: *\n{line}").spacing == spacing


def test_sitemaps_belong_to_no_group():
    assert parse("Sitemap: /a\nUser-agent: x\nsitemap: /b\nSitemap: /a").sitemaps == ["/a", "/b"]


def test_only_whole_lines_of_the_first_500_kib_count():
    start = "User-agent: *\nDisallow: /a\n#".ljust(MAX_BYTES - len("\nDisallow: /"))
    rules = parse(start + "\nDisallow: /private\nDisallow: /b")
    assert not rules.can_fetch("https://g.example/a")
    assert rules.can_fetch("https://g.example/b")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_rule_with_an_accent_holds_in_any_western_encoding(encoding):
    rules = parse("User-agent: *\nDisallow: /città/".encode(encoding))
    assert not rules.can_fetch("https://g.example/citt%C3%A0/a")
    assert rules.can_fetch("https://g.example/sport/a")
