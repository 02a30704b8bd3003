"""A webhook's address, for listings."""

import re
from dataclasses import replace

from youfeed.urls import Url

_VALUE = re.compile(r"([?&](?:[^=&]*=)?)[^&]*")


def masked(stored_url: str) -> str:
    """Without its credentials and its query's values, any of which may be the receiver's token."""
    url = Url.parse(stored_url)
    query = _VALUE.sub(r"\1***", url.target.removeprefix(url.path))
    return replace(url, userinfo=url.userinfo and "***", target=url.path + query).full
