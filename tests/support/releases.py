"""Released versions of youfeed, taken from the repository's history and really run."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

# The last commit of each released format. Add one with every release that migrates.
RELEASES = {"0001": "004b8711f1c1", "0014": "3ca70bc3a283"}


def install(version, folder):
    """Returns the path of that release's `youfeed` command."""
    repository = Path(__file__).parents[2]
    archive = subprocess.run(
        ["git", "-C", repository, "archive", RELEASES[version], "youfeed", "alembic"],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"release {version} is not in this checkout's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    program = folder / "run"
    source, python = shlex.quote(str(folder)), shlex.quote(sys.executable)
    program.write_text(f'#!/bin/sh\nPYTHONPATH={source} exec {python} -P -m youfeed "$@"\n')
    program.chmod(0o755)
    return program
