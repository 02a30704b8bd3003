"""The process that owns the embedded server: starts it, restarts it, and stops it when unused."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from fcntl import LOCK_UN, flock
from pathlib import Path
from typing import Any

from youfeed.ops.embedded import MAJOR_VERSION, PORT, SUPERUSER, Layout, programs, try_lock

_LONGEST_SOCKET_FOLDER = 85
_SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_permissions": "0700",
    "max_connections": 200,
    "shared_buffers": "256MB",
    "max_wal_size": "2GB",
    "random_page_cost": 1.1,
    "log_checkpoints": "off",
    # A failed statement's parameters could hold the password of a feed.
    "log_min_error_statement": "panic",
}


class LaunchError(Exception):
    pass


class Launcher:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._programs = programs()
        self._prefix: list[str] = []
        self._account: pwd.struct_passwd | None = None
        self._scratch: list[Path] = []
        # initdb also refuses a user that has no name, as in a container run with --user.
        if os.geteuid() == 0 or not _has_a_name(os.geteuid()):
            self._become_someone_else()

    def start(self) -> "subprocess.Popen[bytes]":
        data = self._layout.data
        if not data.exists():
            self._create_cluster()
        found = (data / "PG_VERSION").read_text().strip()
        if found != MAJOR_VERSION:
            raise LaunchError(f"its data is from PostgreSQL {found}, not {MAJOR_VERSION}")
        self._hand_over(data)
        # The caller has seen that no server is alive. PostgreSQL would not believe it of a
        # number that another process has taken since.
        (data / "postmaster.pid").unlink(missing_ok=True)
        settings = _SETTINGS | {"unix_socket_directories": f'"{self._socket_folder()}"'}
        options = [f"--{name}={value}" for name, value in settings.items()]
        return self._spawn("postgres", data, options)

    def clean_up(self) -> None:
        for folder in self._scratch:
            shutil.rmtree(folder, ignore_errors=True)

    def _become_someone_else(self) -> None:
        """A user namespace needs no access to be granted. Many containers forbid one."""
        account = _unprivileged_account()
        namespace = ["unshare", f"--map-user={account.pw_uid}", f"--map-group={account.pw_gid}"]
        try:
            subprocess.run([*namespace, "true"], check=True, capture_output=True)
            self._prefix = namespace
        except (OSError, subprocess.CalledProcessError):
            if os.geteuid() == 0:
                self._account = account
                self._programs = self._public_copy_of_programs()

    def _public_copy_of_programs(self) -> Path:
        """They may be installed under root's home, which the account cannot enter."""
        folder = self._temporary_folder()
        installed = self._programs.parent
        libraries = installed.parent.with_suffix(".libs")
        for source in filter(Path.exists, (installed, libraries)):
            shutil.copytree(source, folder / source.relative_to(libraries.parent))
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o755)
        return folder / self._programs.relative_to(libraries.parent)

    def _create_cluster(self) -> None:
        # Renamed when whole, so that an interrupted start leaves no half of a cluster.
        for leftover in self._layout.root.glob("new-*"):
            shutil.rmtree(leftover, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(prefix="new-", dir=self._layout.root))
        self._hand_over(folder)
        options = [
            *("--encoding=UTF8", "--locale=C", "--locale-provider=builtin"),
            *("--builtin-locale=C.UTF-8", "--auth=trust", f"--username={SUPERUSER}"),
        ]
        if self._spawn("initdb", folder, options).wait() != 0:
            raise LaunchError("initdb failed")
        folder.rename(self._layout.data)

    def _socket_folder(self) -> Path:
        """Whoever reaches the socket is trusted, so its folder is 0700."""
        folder = self._layout.root
        if self._account or not re.fullmatch(
            rf"[\w /.-]{{1,{_LONGEST_SOCKET_FOLDER}}}", str(folder), re.ASCII
        ):
            folder = self._temporary_folder()
            self._hand_over(folder)
        (folder / f".s.PGSQL.{PORT}.lock").unlink(missing_ok=True)
        return folder

    def _temporary_folder(self) -> Path:
        self._scratch.append(Path(tempfile.mkdtemp(prefix="youfeed-", dir="/tmp")))
        return self._scratch[-1]

    def _hand_over(self, folder: Path) -> None:
        account = self._account
        owner = (account.pw_uid, account.pw_gid) if account else (os.geteuid(), os.getegid())
        if os.geteuid() == 0 and folder.stat().st_uid != owner[0]:
            for path in (*folder.rglob("*"), folder):
                os.lchown(path, *owner)

    def _spawn(self, program: str, data: Path, options: list[str]) -> "subprocess.Popen[bytes]":
        identity: dict[str, Any] = {}
        if account := self._account:
            identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        # The child enters its folder while it is still root, and needs no path to it after that.
        location = "/proc/self/cwd" if account else str(data)
        with self._layout.log.open("ab") as log:
            return subprocess.Popen(
                [*self._prefix, str(self._programs / program), "-D", location, *options],
                cwd=data,
                env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", "TZ": "UTC"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **identity,
            )


def _has_a_name(uid: int) -> bool:
    try:
        return bool(pwd.getpwuid(uid))
    except KeyError:
        return False


def _unprivileged_account() -> pwd.struct_passwd:
    accounts = {account.pw_name: account for account in pwd.getpwall()}
    for name in ("youfeed", "postgres", "nobody"):
        if name in accounts:
            return accounts[name]
    raise LaunchError("it cannot run as root here; add an account named youfeed")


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
