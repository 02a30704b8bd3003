"""Which `youfeed run` processes are alive."""

import os
import socket

from youfeed.db.database import Database

HEARTBEAT = 5
_ALIVE = f"seen_at > now() - interval '{4 * HEARTBEAT} seconds'"


async def beat(db: Database, *, polls: bool) -> None:
    await db.by_key.execute(
        """
        INSERT INTO processes VALUES ($1, $2, $3, now())
        ON CONFLICT (machine, pid) DO UPDATE SET polls = $3, seen_at = now()
        """,
        socket.gethostname(),
        os.getpid(),
        polls,
    )


async def leave(db: Database) -> None:
    await db.execute(
        "DELETE FROM processes WHERE machine = $1 AND pid = $2", socket.gethostname(), os.getpid()
    )


async def workers(db: Database) -> int:
    return int(await db.value(f"SELECT count(*) FROM processes WHERE polls AND {_ALIVE}"))


async def alive_here(db: Database) -> int:
    sql = f"SELECT count(*) FROM processes WHERE machine = $1 AND {_ALIVE}"
    return int(await db.value(sql, socket.gethostname()))


async def sweep_processes(db: Database) -> None:
    await db.execute("DELETE FROM processes WHERE seen_at < now() - interval '1 hour'")
