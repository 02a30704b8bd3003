"""The process that owns the embedded server: starts it, restarts it, and stops it when unused."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from fcntl import LOCK_UN, flock
from pathlib import Path

from youfeed.db.embedded.launcher import Launcher, LaunchError
from youfeed.db.embedded.layout import Layout, try_lock

# Long enough for a script's next command to find the server still running.
LINGER = 1.5
_TICK = 0.1
# A killed server's children take a moment to let go of its shared memory.
_START_ATTEMPTS = 10
_LONGEST_LOG = 10 * 2**20


def keep(layout: Layout) -> None:
    keeper, users = layout.open_lock("keeper"), layout.open_lock("users")
    if not try_lock(keeper):
        return
    if layout.log.exists() and layout.log.stat().st_size > _LONGEST_LOG:
        layout.log.rename(layout.log.with_suffix(".old"))
    launcher = Launcher(layout)
    child: subprocess.Popen[bytes] | None = None
    attempts = 0
    last_used = time.monotonic()
    try:
        while layout.root.exists():
            if not try_lock(users):
                last_used = time.monotonic()
            elif time.monotonic() - last_used > LINGER:
                break  # Still holding the lock, which makes a newcomer wait until we are gone.
            else:
                flock(users, LOCK_UN)
            is_starting = child is not None and child.poll() is None
            if server := layout.server():
                attempts = 0 if server[2] else attempts
            elif not is_starting:
                if attempts == _START_ATTEMPTS:
                    raise LaunchError("the server would not start")
                time.sleep(attempts * _TICK / 2)
                child, attempts = launcher.start(), attempts + 1
            time.sleep(_TICK)
    finally:
        _stop(layout, child)
        launcher.clean_up()
        os.close(keeper)


def _stop(layout: Layout, child: "subprocess.Popen[bytes] | None") -> None:
    """SIGINT is PostgreSQL's fast, clean shutdown."""
    if child and child.poll() is None:
        child.send_signal(signal.SIGINT)
        child.wait()
    elif server := layout.server():  # Left by a keeper that was killed.
        with suppress(ProcessLookupError):
            os.kill(server[0], signal.SIGINT)
        while layout.server():
            time.sleep(_TICK)


if __name__ == "__main__":
    # The server's users decide when it stops, so that a draining service can still commit.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        keep(Layout(Path(sys.argv[1])))
    except (LaunchError, OSError) as error:
        sys.exit(str(error))
