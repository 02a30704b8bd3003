import codecs
import gzip
import subprocess
import sys

import pytest

ITALIAN = "Caffè più caro: “1,50 €” all’ora"


@pytest.mark.parametrize(
    ("title", "actual", "prolog", "header"),
    [
        (ITALIAN, "utf-8", None, None),
        (ITALIAN, "utf-8", "utf-16", "windows-1252"),
        (ITALIAN, "utf-8", "no-such-encoding", "base64"),
        (ITALIAN, "utf-8-sig", "iso-8859-1", "iso-8859-1"),
        (ITALIAN, "cp1252", None, None),
        ("«Voilà » e “A IRMÃ”", "cp1252", None, None),
        (ITALIAN, "cp1252", "iso-8859-1", "utf-8"),
        (ITALIAN, "cp1252", "iso-8859-15", None),
        (ITALIAN, "cp1252", "utf-16", None),
        (ITALIAN, "utf-16", "utf-8", "utf-8"),
        (ITALIAN, "utf-16-le", "utf-16", None),
        (ITALIAN, "utf-16-be", None, None),
        (ITALIAN, "utf-32", None, None),
        ("Costa 5 € in città", "iso-8859-15", None, "ISO-8859-15"),
        ("Новости дня", "cp1251", "windows-1251", "utf-8"),
        ("Новости дня", "cp1251", "utf-8", "win-1251"),
        ("Новости дня", "koi8-r", None, '"KOI8-R"'),
        ("Žluťoučký „kůň“", "cp1250", "iso-8859-2", None),
        ("İstanbul’da yağmur", "cp1254", "iso-8859-9", None),
        ("ข่าววันนี้", "cp874", "windows-874", None),
        ("今日のニュース①", "cp932", "x-sjis", None),
        ("今日のニュース", "euc-jp", "euc-jp", None),
        ("今日のニュース", "iso-2022-jp", "iso-2022-jp", None),
        ("今日新闻", "gbk", "gb2312", None),
    ],
)
def test_title_survives_whatever_is_declared(rss, entries, title, actual, prolog, header):
    declaration = f'<?xml version="1.0" encoding="{prolog}"?>' if prolog else ""
    body = (declaration + rss(f"<title>{title}</title>")).encode(actual)
    assert entries(body, header and f"text/xml; charset={header}")[0].title == title


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (b"l\x92ora del caff\xe8", "l’ora del caffè"),
        (b"S\xc3O PAULO", "SÃO PAULO"),
        (b"in citt\xc3...", "in citt..."),
        (b"dell\xe2\x80...", "dell..."),
        (b"dell\xe2...", "dell..."),
        (b"\xd0\x94\xd0\xb0\xd0...", "Да..."),
        (b"\xe4\xbb\x8a\xe6\x97", "今"),
        (b"festa \xed\xa0\xbd\xed\xb8\x80", "festa 😀"),
        (b"a\x00b\x0bc\x1bd", "ab cd"),
    ],
)
def test_stray_bytes_leave_the_rest_in_utf8(rss, entries, written, expected):
    body = rss("<title>Più così</title>", "<title>@</title>").encode().replace(b"@", written)
    assert [entry.title for entry in entries(body)] == ["Più così", expected]


@pytest.mark.parametrize(
    "title",
    [
        *("Città più “bella” d’Europa", "LA CITTÀ È SUA", "Œuvre™ 😀"),
        *("Žluťoučký kůň", "Новости дня в России", "日本語のニュース"),
    ],
)
def test_utf8_that_was_encoded_twice_is_mended(item, title):
    garbled = "".join(bytes([b]).decode("cp1252", "ignore") or chr(b) for b in title.encode())
    assert item(f"<title>{garbled}</title>").title == title


def test_twice_encoded_letters_are_mended_among_sound_ones(item):
    assert item("<title>Perché lâ€™ora è così</title>").title == "Perché l’ora è così"


def test_sound_text_does_not_load_ftfy():
    code = "import sys, youfeed.parsing.text as t; t.tidy('È «così»…'); print(*sys.modules)"
    assert b"ftfy" not in subprocess.check_output([sys.executable, "-c", code])


def test_twice_encoded_letter_is_mended_without_its_no_break_space(item):
    assert item("<title>La cittÃ  della libertÃ </title>").title == "La città della libertà"


@pytest.mark.parametrize("title", ["“A IRMÃ” volta AMANHÃ…", "SÃO JOÃO", "Âge d’or", "PÅ”"])
def test_real_letters_are_not_taken_for_double_encoding(item, title):
    assert item(f"<title>{title}</title>").title == title


def test_marks_and_blank_lines_may_precede_the_declaration(rss, entries):
    start = codecs.BOM_UTF8 + b"\r\n " + codecs.BOM_UTF8 + b'<?xml version="1.0"?>'
    assert entries(start + rss("<title>Sì</title>").encode())[0].title == "Sì"


def test_gzip_file_is_unpacked(rss, entries):
    assert entries(gzip.compress(rss("<title>Sì</title>").encode()))[0].title == "Sì"


@pytest.mark.parametrize("after", [b"", b"\n<!-- cached -->"])
def test_gzip_file_of_several_members_loses_nothing(rss, entries, after):
    body = rss("<title>Uno</title>", "<title>Due</title>").encode()
    cut = body.index(b"Due")
    packed = b"".join(map(gzip.compress, (body[:cut], b"", body[cut:]))) + after
    assert [entry.title for entry in entries(packed)] == ["Uno", "Due"]
