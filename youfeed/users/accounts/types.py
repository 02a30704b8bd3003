"""Sessions, and why one is refused."""

from dataclasses import dataclass, field
from enum import StrEnum

from youfeed.errors import YoufeedError


class Kind(StrEnum):
    """What a session opens. It is of no use for another kind."""

    READER = "reader"  # The personal page.
    APP = "app"  # The Google Reader API.
    OPERATOR = "operator"  # The dashboard.


@dataclass(frozen=True)
class Session:
    kind: Kind
    # Empty for the operator, who is no user.
    user: str
    # What the client shows with each request. Only its hash is stored.
    token: str = field(repr=False)


class WrongPassword(YoufeedError):
    code = "wrong_password"

    def __init__(self) -> None:
        super().__init__("The name or the password is wrong: `youfeed password` makes a new one.")
