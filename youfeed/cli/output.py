"""Words, tables, JSON and progress. All that came from a feed or a user is printed as plain text.

A command gives its result both as a value and in words. With --json only the value is printed,
and otherwise only the words.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from youfeed.display import as_dict, iso, printable, to_json
from youfeed.urls import without_tokens

as_json = ContextVar("as_json", default=False)

# Rich takes about a millisecond a row.
_MOST_RICH_ROWS = 300
_PLAIN_PROGRESS_EVERY = 2


def say(*lines: str) -> None:
    if lines and not as_json.get():
        print("\n".join(map(printable, lines)), flush=True)


def complain(text: str) -> None:
    print(printable(without_tokens(text)), file=sys.stderr, flush=True)


def json(value: object) -> None:
    if as_json.get():
        print(to_json(value, indent=2 if sys.stdout.isatty() else None))


def report(value: object, sentence: str) -> None:
    json(value)
    say(sentence)


def listing(rows: Sequence[Any], columns: Mapping[str, str], empty: str = "") -> None:
    json(rows)
    table(rows, columns, empty)


def table(listed: Iterable[Any], columns: Mapping[str, str], empty: str = "") -> None:
    """Of dataclasses or dicts. `columns` maps headings to fields; an empty one is left out."""
    if as_json.get():
        return
    rows = [row if isinstance(row, dict) else as_dict(row) for row in listed]
    if not rows:
        say(empty)
        return
    columns = {h: key for h, key in columns.items() if any(row[key] is not None for row in rows)}
    cells = [[_cell(row[key]) for key in columns.values()] for row in rows]
    if sys.stdout.isatty() and len(rows) <= _MOST_RICH_ROWS:
        _rich_table(list(columns), cells)
    else:
        _plain_table([list(columns), *cells])


def facts(*pairs: tuple[str, object]) -> None:
    _plain_table([[f"{name}:", _cell(value)] for name, value in pairs if value is not None])


class Progress:
    def __init__(self, show: Callable[[int, int], None]) -> None:
        self._show = show
        self.done = self.total = 0

    def expect(self, total: int) -> None:
        self.total = total

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        self._show(self.done, max(self.total, self.done))


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """On standard error: a bar in a terminal, and elsewhere a line now and then."""
    if sys.stderr.isatty():
        from rich import console
        from rich import progress as bars

        columns = (bars.SpinnerColumn(), "{task.description}", bars.BarColumn(), "{task.fields[n]}")
        with bars.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=None, n="")
            yield Progress(lambda n, of: bar.update(task, completed=n, total=of, n=f"{n:,}/{of:,}"))
        return
    last = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > _PLAIN_PROGRESS_EVERY:
            last = time.monotonic()
            complain(f"{label}: {done:,} of {total:,}")

    yield Progress(show)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return iso(value) if isinstance(value, datetime) else printable(str(value))


def _plain_table(rows: list[list[str]]) -> None:
    widths = [min(max(map(len, column)), 80) for column in zip(*rows, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _rich_table(headings: list[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for heading, cells in zip(headings, zip(*rows, strict=True), strict=True):
        grid.add_column(heading, overflow="fold", no_wrap=max(map(len, cells)) <= 20)
    for row in rows:
        grid.add_row(*map(Text, row))
    Console().print(grid)
