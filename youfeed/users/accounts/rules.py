"""How secrets are made and kept, and how long a session lasts."""

import hmac
import secrets

from youfeed.units import DAY, HOUR
from youfeed.users.accounts.types import Kind

# Since a user's session was last used, and since the operator's began.
LIFETIME = {Kind.READER: 90 * DAY, Kind.APP: 365 * DAY, Kind.OPERATOR: 12 * HOUR}
# Of one user and kind. One more ends the least used.
MOST_SESSIONS = 100

# Easy to type on a phone: no capitals, and no two that look alike.
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"


def random_password() -> str:
    """Four groups of five, which is 99 bits."""
    return "-".join("".join(secrets.choice(_ALPHABET) for _ in range(5)) for _ in range(4))


def random_token() -> str:
    return secrets.token_hex(32)


def hashed(secret: str, key: str = "") -> bytes:
    """A slow hash protects passwords that people chose. Ours are too random to be searched for."""
    return hmac.digest(key.encode(errors="replace"), secret.encode(errors="replace"), "sha256")
