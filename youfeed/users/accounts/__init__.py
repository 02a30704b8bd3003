"""Users' passwords, and the sessions of readers, their apps and the operator."""

from youfeed.users.accounts.signing_in import (
    find_session,
    new_password,
    sign_in,
    sign_in_operator,
    sign_out,
)
from youfeed.users.accounts.store.passwords import erase, export
from youfeed.users.accounts.store.sessions import sweep
from youfeed.users.accounts.types import Kind, Session, WrongPassword

__all__ = [
    "Kind",
    "Session",
    "WrongPassword",
    "erase",
    "export",
    "find_session",
    "new_password",
    "sign_in",
    "sign_in_operator",
    "sign_out",
    "sweep",
]
