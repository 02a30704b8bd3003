"""`youfeed`, on a machine that lacks whatever a file in its data folder names.

To use up the real ports, memory or resolver would hit every other program as well.
"""

import errno
import os
import socket
from pathlib import Path
from typing import Any
from unittest.mock import patch

from soak_sites import address_of

from youfeed.__main__ import main
from youfeed.fetch.bodies import Decoder

_connect, _unpack = socket.socket.connect, Decoder.unpack


def lacks(shortage: str) -> bool:
    return Path(os.environ["YOUFEED_DATA_DIR"], f"no {shortage}").exists()


def connect(connecting: socket.socket, address: Any) -> None:
    if connecting.family == socket.AF_INET and lacks("ports"):
        raise OSError(errno.EADDRNOTAVAIL, os.strerror(errno.EADDRNOTAVAIL))
    _connect(connecting, address)


def unpack(*arguments: Any) -> Any:
    if lacks("memory"):
        raise MemoryError
    return _unpack(*arguments)


def look_up(host: str, *_: object, **__: object) -> list[Any]:
    if lacks("resolver"):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
    return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address_of(host), 0))]


if __name__ == "__main__":
    with (
        patch.object(socket.socket, "connect", connect),
        patch.object(Decoder, "unpack", unpack),
        patch("socket.getaddrinfo", look_up),
        # Or no name would be looked up while the resolver is down.
        patch("youfeed.fetch.resolver._REMEMBERED_FOR", 0),
    ):
        main()
