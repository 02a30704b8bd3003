"""Released versions of youfeed, taken from the repository's history and really run."""

import atexit
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

from tests.support.command import SOURCES, Command

# The last commit of each released format. Add one with every release that migrates.
RELEASES = {"0001": "004b8711f1c1", "0014": "3ca70bc3a283"}


def command(version, folder, environment):
    old = Command(folder, environment)
    old.program = _install(version)
    return old


@cache
def _install(version):
    """Returns the path of that release's `youfeed` command, which lies beside its source."""
    repository = Path(__file__).parents[2]
    archive = subprocess.run(
        ["git", "-C", repository, "archive", RELEASES[version], "youfeed", "alembic"],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"release {version} is not in this checkout's history")
    folder = Path(tempfile.mkdtemp(prefix=f"youfeed-{version}-"))
    atexit.register(shutil.rmtree, folder)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    program = folder / "run"
    source, python = shlex.quote(str(folder)), shlex.quote(sys.executable)
    program.write_text(f'#!/bin/sh\nPYTHONPATH={source} exec {python} -P -m youfeed "$@"\n')
    program.chmod(0o755)
    SOURCES[program] = folder
    return program
