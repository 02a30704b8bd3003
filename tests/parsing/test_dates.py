from datetime import UTC, datetime

import pytest

from youfeed.parsing.dates import parse_date

MOMENT = datetime(2026, 3, 4, 9, 30, tzinfo=UTC)
SPELLINGS = """\
Wed, 04 Mar 2026 10:30:00 +0100
Wed, 04 Mar 2026 09:30:00 -0000
Wed, 4 Mar 26 10:30 +01:00
Mon,04 March 2026 10:30:00 CET
Wed, 04 Mar 2026 11:30:00 CEST
Wed, 04 Mar 2026 10:30:00 GMT+1
Wed, 04 Mar 2026 10:30:00 UTC+01:00
Wed, 04 Mar 2026 10:30:00 +0100 (CET)
Wed, 04 Mar 2026 10:30:00 0100
Wed, 04 Mar 2026 15:00:00 +0530
Wed, 04 Mar 2026 04:30:00 EST
Wed, 04 Mar 2026 01:30:00 Pacific Standard Time
Wed, 04 Mar 2026 10:30:00 Central European Time
Wed, 04 Mar 2026 10:30:00 Europe/Rome
Wed, 04 Mar 2026 06:30:00 America/Argentina/Salta
Wed Mar 04 2026 10:30:00 GMT+0100 (Ora standard dell’Europa centrale)
Wed Mar 4 10:30:00 CET 2026
Wed Mar 04 09:30:00 +0000 2026
March 4th, 2026 at 4:30 a.m. ET
March 4, 2026 9.30 AM
Mar 3, 2026 11:30 PM HST
04-Mar-2026 09:30:00
2026-03-04T09:30:00Z
2026-03-04t09:30:00z
2026-03-04T10:30+0100
2026-03-04T10:30:00.000+01:00[Europe/Rome]
2026-03-04T10.30.00+01:00
2026-03-04 10:30:00 +0100 CET
2026-03-04 09:30:00 UTC
2026/3/4 9:30
20260304T093000Z
20260304093000
1772616600
1772616600000
/Date(1772616600000)/
04.03.2026 09:30
04.03.26 09:30
Wed, 03/04/2026 - 09:30
Mer, 04/03/2026 - 09:30
mercoledì 4 marzo 2026, ore 10.30
09:30 - 4 marzo 2026
wo, 04 mrt 2026 10:30:00 +0100
mercredi 4 mars 2026 à 9h30
Mi., 4. März 2026, 10:30 Uhr MEZ
mié, 4 de marzo de 2026 09:30
qua, 4 de março de 2026 06:30:00 BRT"""


@pytest.mark.parametrize("written", SPELLINGS.splitlines())
def test_spelling_names_the_same_moment(written):
    assert parse_date(written) == MOMENT


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("March 4, 2026 9 PM", "2026-03-04T21:00Z"),
        ("March 4, 2026 12:05 am", "2026-03-04T00:05Z"),
        ("2026-03-04T24:00:00Z", "2026-03-05T00:00Z"),
        ("2026-03-04+01:00", "2026-03-03T23:00Z"),
        ("31 Dec 2016 23:59:60 GMT", "2016-12-31T23:59:59Z"),
        ("mar., 14 juil. 2026", "2026-07-14T00:00Z"),
        ("lun, 10 ago 2026 08:00 +0200", "2026-08-10T06:00Z"),
    ],
)
def test_edges_of_clock_and_calendar(written, expected):
    assert parse_date(written) == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    "written",
    [
        *("", "ieri", "3 hours 20 minutes ago", "31 Feb 2026", "2026-13-45", "0", "9999-12-31"),
        *("Thu, 01 Jan 1970 01:00:00 +0100", "Wed, 31 Dec 1969 19:00:00 -0500", "1899-12-30"),
        *("0000-00-00 00:00:00", "0001-01-01T00:00:00+01:00", "Wed, 30 Nov -0001 00:00:00 +0000"),
        "Tue, 30 Nov 1999 00:00:00 +0100",
    ],
)
def test_placeholder_or_nonsense_is_no_date(written):
    assert parse_date(written) is None


@pytest.mark.parametrize(
    ("channel", "url", "hour"),
    [
        ("<language>it_IT</language>", "https://g.example/", 8),
        ("", "https://gazzetta.it/feed", 8),
        ("<link>https://gazzetta.it</link>", "https://g.example/", 8),
        ("<language>de</language>", "https://zeitung.it/", 10),
        ("", "https://g.example/", 10),
    ],
)
def test_date_with_no_zone_is_rome_time_only_in_an_italian_feed(item, channel, url, hour):
    entry = item("<title>A</title><pubDate>2026-07-01 10:00</pubDate>", channel, url)
    assert entry.published_at == datetime(2026, 7, 1, hour, tzinfo=UTC)


@pytest.mark.parametrize(
    ("other", "language", "month"),
    [("03/25/2026", "it", 7), ("25/03/2026", "en-US", 4), ("", "en-US", 7), ("", "en-GB", 4)],
)
def test_other_dates_then_the_language_order_day_and_month(rss, entries, other, language, month):
    items = [f"<title>A</title><pubDate>{date}</pubDate>" for date in ("07/04/2026 12:00", other)]
    feed = rss(*items, channel=f"<language>{language}</language>")
    assert entries(feed)[0].published_at.month == month
