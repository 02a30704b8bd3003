from contextlib import suppress
from random import Random

import pytest

from tests.fetch.test_downloader import SLOPPY, TIDY
from youfeed.fetch.wire.codings import Decoder
from youfeed.fetch.wire.messages import Malformed, ResponseParser, request


def test_a_header_cannot_bring_a_line_of_its_own():
    with pytest.raises(ValueError, match="line break"):
        request("GET", "/", {"If-None-Match": "1\r\nCookie: 2"})


def test_a_damaged_response_is_read_or_refused_and_never_crashes():
    random, samples, read = Random(0), [*TIDY.values(), *SLOPPY.values()], 0
    for _ in range(5000):
        data = bytearray(random.choice(samples))
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(data))
            data[at : at + random.randint(0, 2)] = random.choices(b"\r\n :,-019a\0\xff", k=1)
        parser = ResponseParser()
        with suppress(Malformed):
            if rest := parser.feed_head(bytes(data)):
                headers = parser.message.headers
                assert headers.get("content-length", "0").isdigit()
                assert not set("".join(headers.values())) & set("\r\n\0")
                parser.feed_body(rest)
                read += bool(b"".join(Decoder(headers).unpack(parser.message.pieces)))
    assert read > 2000
