"""The installed `youfeed` command, run as an operator would run it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.support import forks

PROGRAM = Path(sys.executable).with_name("youfeed")
# The programs that can be forked, each with the folder of its source if it is a release.
SOURCES = {PROGRAM: None}


def _foreign(environment):
    return {k: v for k, v in environment.items() if not k.startswith(("YOUFEED_", "PYTEST_"))}


_USUAL = _foreign(os.environ)


def until(condition, timeout=40):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Command:
    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = environment
        self.program = PROGRAM
        self._started = []

    def __call__(self, *arguments, status=0, stdin=None, **settings):
        arguments, environment = list(map(str, arguments)), self._environment(settings)
        # Python and the libraries read their variables at the start, which a fork is past.
        if self.program in SOURCES and _foreign(environment) == _USUAL:
            source = SOURCES[self.program]
            environment |= {"PYTHONPATH": str(source)} if source else {}
            done = forks.run(arguments, environment, self.folder, stdin, source)
        else:
            done = subprocess.run(
                [self.program, *arguments],
                env=environment,
                cwd=self.folder,
                input=stdin,
                capture_output=True,
                text=True,
                timeout=forks.TIMEOUT,
            )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments, **settings):
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [self.program, *map(str, arguments)],
                env=self._environment(settings),
                cwd=self.folder,
                stdout=file,
                stderr=file,
            )
        process.output = log.read_text
        self._started.append(process)
        return process

    def serve(self, *arguments, **settings):
        process = self.start("run", *arguments, **settings)
        until(lambda: "started" in process.output() or process.poll() is not None)
        assert process.poll() is None, process.output()
        return process

    def stop_all(self):
        for process in self._started:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        for process in self._started:
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()

    def _environment(self, settings):
        own = {k: v for k, v in os.environ.items() if not k.startswith("YOUFEED_")}
        return own | self.environment | as_variables(settings)


def as_variables(settings):
    return {
        name if name.isupper() else f"YOUFEED_{name.upper()}": str(value)
        for name, value in settings.items()
    }
