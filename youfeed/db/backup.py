"""Backup and restore with PostgreSQL's own tools, which come with the embedded server."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from youfeed.db.database import Database
from youfeed.db.embedded.layout import DATABASE, PORT, SUPERUSER, programs
from youfeed.display import printable
from youfeed.errors import YoufeedError
from youfeed.settings import Settings

# pg_restore 18 writes this among its first lines, and servers before 17 reject it.
_TOO_NEW = b"SET transaction_timeout = 0;\n"


async def dump(db: Database, settings: Settings, path: Path) -> None:
    """A consistent snapshot, taken while the service runs. The file appears only when whole."""
    target, environment = await _connection(db, settings)
    descriptor, partial = tempfile.mkstemp(prefix=f".{path.name}-", dir=path.parent)
    try:
        os.close(descriptor)
        command = [str(programs() / "pg_dump"), "--format=custom", f"--file={partial}", target]
        done = subprocess.run(command, env=environment, capture_output=True)
        if done.returncode:
            raise YoufeedError(f"The backup failed: {_complaint(done.stderr)}.")
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


async def restore(db: Database, settings: Settings, path: Path) -> None:
    """Into a database with no feeds and no opt-outs, in one transaction."""
    if await db.value("SELECT to_regclass('feeds') IS NOT NULL") and await db.value(
        "SELECT EXISTS (SELECT FROM feeds) OR EXISTS (SELECT FROM holds)"
    ):
        raise YoufeedError(
            "This database is in use, and a restore would overwrite it: point YOUFEED_DATA_DIR "
            "or YOUFEED_DATABASE_URL at an empty one."
        )
    target, environment = await _connection(db, settings)
    unpack = ["--clean", "--if-exists", "--no-owner", "--no-privileges", "--file=-"]
    load = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", target]
    with path.open("rb") as file, tempfile.TemporaryFile() as errors:
        reader = subprocess.Popen(
            [programs() / "pg_restore", *unpack], stdin=file, stdout=subprocess.PIPE, stderr=errors
        )
        writer = subprocess.Popen(
            [str(programs() / "psql"), *load],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        _pipe(reader, writer)
        if any((reader.wait(), writer.wait())):
            errors.seek(0)
            raise YoufeedError(
                f"The restore failed and changed nothing: {_complaint(errors.read())}."
            )


def _pipe(reader: "subprocess.Popen[bytes]", writer: "subprocess.Popen[bytes]") -> None:
    assert reader.stdout and writer.stdin
    try:
        with writer.stdin as script:
            script.write(b"BEGIN;\n" + reader.stdout.read(4096).replace(_TOO_NEW, b""))
            shutil.copyfileobj(reader.stdout, script)
            if reader.wait() == 0:  # A damaged file must not be committed by halves.
                script.write(b"COMMIT;\nANALYZE;\n")
    except BrokenPipeError:
        reader.kill()


async def _connection(db: Database, settings: Settings) -> tuple[str, dict[str, str]]:
    """The tools' --dbname option, and an environment that keeps the password out of `ps`."""
    if db.server:
        folder = await db.server.socket_folder()
        return f"--dbname={DATABASE}", {"PGHOST": folder, "PGPORT": str(PORT), "PGUSER": SUPERUSER}
    url, environment = settings.database_url or "", dict(os.environ)
    if password := urlsplit(url).password:
        url, environment["PGPASSWORD"] = url.replace(f":{password}@", "@", 1), unquote(password)
    return f"--dbname={url}", environment


def _complaint(output: bytes) -> str:
    lines = output.decode(errors="replace").splitlines()
    first = next((line for line in lines if "error" in line.lower()), "it was interrupted")
    return printable(first.strip().rstrip("."))
