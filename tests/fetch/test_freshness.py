"""RFC 9111, section 4.2."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from youfeed.fetch.responses import cache_lifetime

NOW = datetime(2026, 3, 4, 10, 0, tzinfo=UTC)


def at(seconds):
    return format_datetime(NOW + timedelta(seconds=seconds), usegmt=True)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        # A CDN that keeps the origin's Date, one that writes its own, and one that says no Age.
        ({"age": "3300", "date": at(-3300), "expires": at(300)}, 300),
        ({"age": "3300", "date": at(0), "expires": at(3600)}, 300),
        ({"age": "3300", "date": at(0), "expires": at(300)}, 0),
        ({"date": at(-3300), "expires": at(300)}, 300),
        ({"date": at(-3300), "cache-control": "max-age=3600"}, 300),
        # The server's clock is an hour ahead.
        ({"date": at(3600), "expires": at(3900)}, 300),
        ({"cache-control": "max-age=60", "expires": at(3600)}, 60),
        ({"cache-control": "max-age=soon", "expires": at(3600)}, 0),
        ({"cache-control": 'MAX-AGE="600", max-age=9000'}, 600),
        ({"cache-control": 'no-cache="Set-Cookie, no-store", max-age=600'}, 600),
        ({"cache-control": "max-age=600, no-store"}, 0),
        ({"cache-control": "max-age=600", "age": "100, 500"}, 500),
        ({"cache-control": "max-age=600", "age": "-100"}, 600),
        ({"cache-control": "max-age=600", "age": "9" * 5000}, 0),
        ({"cache-control": "max-age=" + "9" * 5000}, 2**31),
        ({"expires": "Fri, 31 Dec 9999 23:59:59 GMT"}, 2**31),
        ({"expires": "-1"}, 0),
    ],
)
def test_what_is_left_of_a_lifetime_is_counted_from_the_responses_age(headers, seconds):
    assert cache_lifetime(headers, NOW) == seconds
