"""Where the Web Bot Auth key is kept. The signing code is imported only if there is one."""

from pathlib import Path
from typing import Protocol

from youfeed.ops.embedded import data_folder
from youfeed.settings import Settings
from youfeed.urls import Url

DIRECTORY_PATH = "/.well-known/http-message-signatures-directory"


class Signer(Protocol):
    agent: str
    key_id: str

    def request_headers(self, method: str, url: Url) -> dict[str, str]: ...

    def directory(self, url: Url) -> tuple[bytes, dict[str, str]]: ...


def key_path(settings: Settings) -> Path:
    return settings.signing_key or data_folder(settings) / "signing-key.pem"


def load_signer(settings: Settings) -> Signer | None:
    try:
        if not settings.signing_key and not key_path(settings).exists():
            return None
    except PermissionError:  # A service on an outside database need not have a home folder.
        return None
    from youfeed.fetch.signing import KeySigner

    return KeySigner(key_path(settings), settings)
