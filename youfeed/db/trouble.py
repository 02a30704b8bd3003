"""What can be wrong with the database, and how its errors are told to the operator."""

import errno
from enum import StrEnum

import asyncpg

from youfeed.display import printable
from youfeed.errors import DatabaseUnavailable

OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InternalClientError,
    asyncpg.InterfaceError,
)


class Trouble(StrEnum):
    """The values are public: `status` and the metrics give them."""

    UNREACHABLE = "unreachable"
    READ_ONLY = "read_only"
    DISK_FULL = "disk_full"

    @property
    def sentence(self) -> str:
        """Holds none of the server's own words, so that anyone may be shown it."""
        return _SENTENCES[self]


_SENTENCES = {
    Trouble.UNREACHABLE: "The database does not answer: check its server, disk and network.",
    Trouble.READ_ONLY: (
        "The database is read-only, as a standby is: promote it, or point YOUFEED_DATABASE_URL at "
        "the primary."
    ),
    Trouble.DISK_FULL: "The database's disk is full, and nothing is polled: free some space on it.",
}


class DatabaseTrouble(DatabaseUnavailable):
    def __init__(self, trouble: Trouble) -> None:
        super().__init__(trouble.sentence)
        self.trouble = trouble


def trouble_of(error: DatabaseUnavailable) -> Trouble:
    return error.trouble if isinstance(error, DatabaseTrouble) else Trouble.UNREACHABLE


def explain(error: BaseException) -> DatabaseUnavailable | None:
    """None for an error that is no outage, but a fault of the statement."""
    if isinstance(error, DatabaseUnavailable):
        return error
    if isinstance(error, asyncpg.DiskFullError) or getattr(error, "errno", None) == errno.ENOSPC:
        # The code is the same when /dev/shm is too small for a parallel query.
        if "shared memory" not in str(error):
            return DatabaseTrouble(Trouble.DISK_FULL)
    elif isinstance(error, asyncpg.ReadOnlySQLTransactionError):
        return DatabaseTrouble(Trouble.READ_ONLY)
    elif isinstance(error, asyncpg.InsufficientPrivilegeError):
        return DatabaseUnavailable(
            f"The database refuses us ({describe(error)}): make our role the owner of it."
        )
    # A ValueError is a parameter that cannot be encoded: our own fault.
    if isinstance(error, OUTAGES) and not isinstance(error, ValueError):
        return DatabaseUnavailable(
            f"The database is unavailable ({describe(error)}): check that it is running."
        )
    return None


def describe(error: BaseException) -> str:
    return printable(str(error).partition("\n")[0]) or "it did not answer in time"
