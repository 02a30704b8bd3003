"""Web Bot Auth: RFC 9421 signatures with Ed25519, and the directory that publishes our key.

The libraries are imported where they are used, as they are slow to load and most have no key.
"""

import hashlib
import json
import os
import re
import secrets
from base64 import b64encode, urlsafe_b64encode
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from youfeed import log
from youfeed.errors import UsageError, YoufeedError
from youfeed.ops.embedded import data_folder
from youfeed.settings import Settings
from youfeed.urls import Url

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

DIRECTORY_PATH = "/.well-known/http-message-signatures-directory"
_LABEL = "sig1"
# A request is signed before it connects and takes its turn, and clocks differ.
_REQUEST_LIFETIME = timedelta(minutes=5)
_DIRECTORY_LIFETIME = timedelta(days=1)


class Signer:
    def __init__(self, path: Path, settings: Settings) -> None:
        from http_message_signatures import HTTPMessageSigner, MappingKeyResolver, algorithms

        key = _read_key(path)
        public = _base64url(key.public_key().public_bytes_raw())
        # RFC 8037, A.3: the thumbprint is over these members, in this order, without spaces.
        self._jwk = {"crv": "Ed25519", "kty": "OKP", "x": public}
        canonical = json.dumps(self._jwk, separators=(",", ":"))
        self.key_id = _base64url(hashlib.sha256(canonical.encode()).digest())
        self.agent = _agent(settings)
        if problem := _problem_with(self.agent):  # No reason to stop polling.
            log.notice(problem, settings.log_format)
        self._as_dictionary = settings.signature_form == "dictionary"
        self._signer = HTTPMessageSigner(
            signature_algorithm=algorithms.ED25519,
            key_resolver=MappingKeyResolver(public_keys={}, private_keys={self.key_id: key}),
        )

    def request_headers(self, method: str, url: Url) -> dict[str, str]:
        # Cloudflare verifies only the string; the IETF's current draft wants the dictionary.
        if self._as_dictionary:
            agent, component = f'{_LABEL}="{self.agent}"', f'"signature-agent";key="{_LABEL}"'
        else:
            agent, component = f'"{self.agent}"', "signature-agent"
        headers = {"Signature-Agent": agent}
        request = SimpleNamespace(method=method, url=f"{url.origin}/", headers=headers)
        self._sign(request, ("@authority", component), "web-bot-auth", _REQUEST_LIFETIME)
        return headers

    def directory(self, url: Url) -> tuple[bytes, dict[str, str]]:
        """The body and headers of the key directory, as requested at `url`."""
        body = json.dumps({"keys": [self._jwk | {"kid": self.key_id, "use": "sig"}]}).encode()
        headers = {
            "Content-Type": "application/http-message-signatures-directory+json",
            "Cache-Control": "max-age=3600",
        }
        request = SimpleNamespace(method="GET", url=f"{url.origin}/", headers={})
        self._sign(
            SimpleNamespace(status_code=200, request=request, headers=headers),
            ('"@authority";req', "content-digest"),
            "http-message-signatures-directory",
            _DIRECTORY_LIFETIME,
            body,
        )
        return body, headers

    def _sign(
        self,
        message: SimpleNamespace,
        components: tuple[str, ...],
        tag: str,
        lifetime: timedelta,
        body: bytes | None = None,
    ) -> None:
        now = datetime.now(UTC)
        self._signer.sign(
            message,
            key_id=self.key_id,
            label=_LABEL,
            tag=tag,
            created=now,
            expires=now + lifetime,
            nonce=b64encode(secrets.token_bytes(64)).decode(),
            covered_component_ids=components,
            body=body,
        )


def key_path(settings: Settings) -> Path:
    return settings.signing_key or data_folder(settings) / "signing-key.pem"


def load_signer(settings: Settings) -> Signer | None:
    try:
        if not settings.signing_key and not key_path(settings).exists():
            return None
    except PermissionError:  # A service on an outside database need not have a home folder.
        return None
    return Signer(key_path(settings), settings)


def generate_key(path: Path, settings: Settings) -> None:
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    if problem := _problem_with(_agent(settings)):
        raise UsageError(problem)
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise YoufeedError(f"{path} exists already: move it away to make a new key.") from None
    with os.fdopen(descriptor, "wb") as file:
        file.write(pem)


def _read_key(path: Path) -> "Ed25519PrivateKey":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UsageError(
            f"YOUFEED_SIGNING_KEY ({path}) is not a readable Ed25519 private key in PEM: "
            "make one with `youfeed keygen`."
        )
    return key


def _agent(settings: Settings) -> str:
    """The origin that serves our key directory."""
    in_user_agent = re.search(r"https?://[\w.:-]+", settings.user_agent)
    address = (
        settings.signature_agent or settings.public_url or (in_user_agent and in_user_agent[0])
    )
    if not address:
        raise UsageError("Set YOUFEED_SIGNATURE_AGENT to the site that serves the key directory.")
    return Url.parse(address).origin


def _problem_with(agent: str) -> str | None:
    if agent.startswith("https://"):
        return None
    return (
        f"Verifiers read a key directory over https only, and ours would be on {agent}: "
        "set YOUFEED_SIGNATURE_AGENT to an https:// address."
    )


def _base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")
