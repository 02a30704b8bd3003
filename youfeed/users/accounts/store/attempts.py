"""Wrong passwords, counted in the database so that all processes slow the same guesser."""

from datetime import datetime
from typing import NamedTuple, Self

from youfeed.db.database import Connection, Database
from youfeed.hashing import digest
from youfeed.users.accounts.rules import ATTEMPTS_REMEMBERED


class Guesser(NamedTuple):
    """Hashed, as people type passwords into the box for the name."""

    user: int
    client: int

    @classmethod
    def of(cls, user: str, client: str) -> Self:
        return cls(digest(user), digest(client))


async def lock(connection: Connection, guesser: Guesser) -> tuple[int, datetime | None]:
    """Returns the failures so far, and the end of the wait if one is running."""
    [row] = await connection.fetch(
        """
        INSERT INTO sign_in_attempts AS a (user_hash, client_hash) VALUES ($1, $2)
        ON CONFLICT (user_hash, client_hash) DO UPDATE SET failures = a.failures
        RETURNING failures, CASE WHEN wait_until > clock_timestamp() THEN wait_until END
        """,
        *guesser,
    )
    return row[0], row[1]


async def record(connection: Connection, guesser: Guesser, failures: int, wait: float) -> None:
    await connection.execute(
        """
        UPDATE sign_in_attempts
        SET failures = $3, wait_until = clock_timestamp() + make_interval(secs => $4)
        WHERE user_hash = $1 AND client_hash = $2
        """,
        *guesser,
        failures,
        wait,
    )


async def forgive(connection: Connection, guesser: Guesser) -> None:
    await connection.execute(
        "DELETE FROM sign_in_attempts WHERE user_hash = $1 AND client_hash = $2", *guesser
    )


async def forgive_all(connection: Connection, user: str) -> None:
    await connection.execute("DELETE FROM sign_in_attempts WHERE user_hash = $1", digest(user))


async def sweep(db: Database) -> None:
    await db.execute(
        "DELETE FROM sign_in_attempts WHERE wait_until < now() - make_interval(secs => $1)",
        ATTEMPTS_REMEMBERED,
    )
