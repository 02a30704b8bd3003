"""Reads the rows of a pg_dump archive, through pg_restore. None of its SQL is ever run."""

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from youfeed.db.embedded.layout import programs
from youfeed.db.objects import FIRST_TABLES, LEDGER
from youfeed.display import printable

_LISTED = re.compile(r"^\d+; \d+ \d+ TABLE DATA (.+) (\w+) (\S*)$", re.MULTILINE)
_COPY = re.compile(r'COPY .+\.("?\w+"?) \((.*)\) FROM stdin;')
_SETVAL = re.compile(r"""SELECT pg_catalog\.setval\('.+\.("?\w+"?)', (-?\d+), (true|false)\);""")
_CHUNK = 2**18


class BadArchive(Exception):
    pass


class Rows(NamedTuple):
    table: str
    columns: list[str]
    # In COPY's text format. They must be read before the next item, or not at all.
    chunks: Iterator[bytes]


class Position(NamedTuple):
    sequence: str
    value: int
    is_used: bool


class Archive:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._schema = self._find_our_schema()

    def revision(self) -> str:
        items = self.read("--table=alembic_version")
        rows = b"".join(b"".join(item.chunks) for item in items if isinstance(item, Rows))
        return printable(rows.decode(errors="replace").strip())

    def read(self, *options: str) -> Iterator[Rows | Position]:
        """All that is in our schema, which in the first release's backups may be others' too."""
        with self._run("--data-only", "--file=-", f"--schema={self._schema}", *options) as script:
            for line in script:
                statement = line.decode(errors="replace").rstrip()
                if statement.startswith("COPY "):
                    chunks = _until_end_mark(script)
                    if copy := _COPY.fullmatch(statement):
                        yield Rows(copy[1], copy[2].replace('"', "").split(", "), chunks)
                    for _ in chunks:
                        pass
                elif setval := _SETVAL.fullmatch(statement):
                    yield Position(setval[1], int(setval[2]), setval[3] == "true")

    def _find_our_schema(self) -> str:
        with self._run("--list") as listing:
            listed = _LISTED.findall(listing.read().decode(errors="replace"))
        tables = defaultdict(set)
        for schema, table, owner in listed:
            tables[schema, owner].add(table)
        first = FIRST_TABLES - {"requests"}  # Whose rows are in its partitions.
        found = [key for key, names in tables.items() if LEDGER in names or names >= first]
        # Of several, the one that the default search path leads to.
        own = [schema for schema, owner in found if schema == owner]
        public = [schema for schema, _ in found if schema == "public"]
        schemas = own or public or [schema for schema, _ in found]
        if not schemas:
            raise BadArchive("the file holds no tables of youfeed")
        if len(schemas) > 1:
            raise BadArchive(f"the file holds several youfeeds, in {printable(', '.join(schemas))}")
        return str(schemas[0])

    @contextmanager
    def _run(self, *options: str) -> Iterator[IO[bytes]]:
        command = [str(programs() / "pg_restore"), *options]
        with self._path.open("rb") as file, tempfile.TemporaryFile() as errors:
            with subprocess.Popen(
                command, stdin=file, stdout=subprocess.PIPE, stderr=errors
            ) as process:
                assert process.stdout
                yield process.stdout
            if process.returncode:
                errors.seek(0)
                raise BadArchive(complaint(errors.read()))


def complaint(output: bytes) -> str:
    """The first error in what one of PostgreSQL's tools has printed."""
    lines = output.decode(errors="replace").splitlines()
    first = next((line for line in lines if "error" in line.lower()), "it was interrupted")
    return printable(first.strip().rstrip("."))


def _until_end_mark(script: IO[bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    for line in script:
        if line == b"\\.\n":
            yield bytes(chunk)
            return
        chunk += line
        if len(chunk) >= _CHUNK:
            yield bytes(chunk)
            chunk.clear()
    raise BadArchive("the file is damaged or cut short")
