"""The command line. Each command reads its arguments, calls a feature and prints.

Commands import what is heavy late, so that a listing does not pay for aiohttp and the parsers.
"""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from youfeed import __version__
from youfeed.cli import access, feeds, publishers, reading, service
from youfeed.cli.output import complain
from youfeed.errors import UsageError, YoufeedError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (service, reading, feeds, publishers, access):
    app.add_typer(module.commands)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"youfeed {__version__}")
        raise typer.Exit


@app.callback()
def youfeed(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Finds sites' feeds, polls them politely, and serves their headlines.

    Start with `youfeed demo` or `youfeed run ansa.it`. Settings are YOUFEED_* environment
    variables. Exit status: 0 done, 1 could not be done, 2 wrong usage.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    # Polls make many short-lived objects and few cycles, so the collector can run far less often.
    gc.set_threshold(20_000, 5, 10)
    try:
        try:
            app(prog_name="youfeed")
        finally:
            gc.freeze()  # Spares the exit a last walk through every module.
            sys.stdout.flush()
    except YoufeedError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:  # As in `youfeed entries | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        complain(f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.")
        sys.exit(1)
