"""Runs `youfeed` commands in forks of a process that has already done the imports.

Those are most of what a short command costs. Each command still has a process of its own.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

TIMEOUT = 120
# An earlier release lacks some of them.
PRELOADED = (
    "youfeed.cli youfeed.app youfeed.stories.grouping aiohttp feedparser "
    "alembic.command sqlalchemy.ext.asyncio sqlalchemy.dialects.postgresql rich.table"
).split()
STREAMS = ("stdin", "stdout", "stderr")
_idle_parents = defaultdict(list)


def run(arguments, environment, folder, stdin=None, source=None):
    """Like `subprocess.run`. `source` is the folder of a release, in place of this checkout."""
    idle = _idle_parents[source]
    try:
        parent = idle.pop()
    except IndexError:
        parent = _start_parent(source)
    with tempfile.TemporaryDirectory() as streams:
        Path(streams, "stdin").write_text(stdin or "")
        job = [arguments, environment, str(folder), streams]
        print(json.dumps(job), file=parent.stdin, flush=True)
        status = int(parent.stdout.readline())
        idle.append(parent)
        output = (Path(streams, name).read_text() for name in STREAMS[1:])
        return subprocess.CompletedProcess(arguments, status, *output)


def _start_parent(source):
    parent = subprocess.Popen(
        [sys.executable, "-P", __file__],
        env=os.environ | ({"PYTHONPATH": str(source)} if source else {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(parent.communicate)
    return parent


def _serve():
    gc.disable()
    for name in PRELOADED:
        with suppress(ImportError):
            importlib.import_module(name)
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        if not (child := os.fork()):
            _become_command(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become_command(arguments, environment, folder, streams):
    for number, name in enumerate(STREAMS):
        with Path(streams, name).open("wb" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["youfeed", *arguments]
    signal.alarm(TIMEOUT)
    runpy.run_module("youfeed", run_name="__main__")
    sys.exit()


if __name__ == "__main__":
    _serve()
