"""Debian's PostgreSQL and PgBouncer, run as a host would run them."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.command import until

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path()).parent
PGBOUNCER = shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin")
PASSWORD = "hunter2"
# Neither program runs as root.
_NOBODY = pwd.getpwnam("nobody")
_ACCOUNT = {"user": _NOBODY.pw_uid, "group": _NOBODY.pw_gid} if os.geteuid() == 0 else {}
_ACCESS = """
local all postgres trust
local replication postgres trust
hostssl all all 127.0.0.1/32 scram-sha-256
local all all scram-sha-256
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def frozen(pid):
    """A server and all its children, as under a hung disk or behind a cut cable."""
    server = psutil.Process(pid)
    server.suspend()
    children = server.children()
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for process in (*children, server):
            with suppress(psutil.NoSuchProcess):
                process.resume()


class SmallDisk:
    """A tmpfs over `folder`, seen only by the programs that are run after `enter`."""

    def __init__(self, folder, size):
        """What the folder holds is copied onto it."""
        if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode:
            pytest.skip("mounting a file system is forbidden here")
        script = f'mount -t tmpfs -o size={size} none "$0" && cp -a . "$0" && echo && exec cat'
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, folder],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline()
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--mount"]
        self._ballast = Path(f"/proc/{self._holder.pid}/root{folder}/ballast")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def fill(self):
        with self._ballast.open("ab", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(2**20))

    def make_room(self):
        self._ballast.unlink()


class _Program:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="youfeed-test-", dir="/tmp"))
        self.port = free_port()
        self.process = None
        self._hand_over(self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database, query=""):
        """Each database has a role of its name."""
        return f"postgresql://{database}:{PASSWORD}@127.0.0.1:{self.port}/{database}?{query}"

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def _start(self, command, is_ready, account=_ACCOUNT):
        log = self.folder / "log"
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=file, stderr=file, **account
            )
        until(lambda: self.process.poll() is not None or is_ready in log.read_text())
        assert self.process.poll() is None, log.read_text()

    def _write(self, name, text):
        (path := self.folder / name).write_text(text)
        path.chmod(0o600)
        self._hand_over(path)
        return path

    def _hand_over(self, path):
        if _ACCOUNT:
            os.chown(path, _NOBODY.pw_uid, _NOBODY.pw_gid)


class Postgres(_Program):
    """Over TCP it takes TLS and a password, and nothing less."""

    def __init__(self, authority, *, standby_of=None):
        if not (PROGRAMS / "initdb").exists():
            pytest.skip("Debian's postgresql is not installed")
        super().__init__()
        self._databases = 0
        if standby_of:
            self._run("pg_basebackup", "-RD", "data", "-Nc", "fast", *standby_of._address)
        else:
            self._run("initdb", "-ND", "data", "-U", "postgres", "-E", "UTF8", "--locale=C.UTF-8")
        certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pem = self._write("server.pem", certificate.bytes().decode())
        self.root_certificate = self._write("root.pem", authority.cert_pem.bytes().decode())
        self._options = [
            *(f"--port={self.port}", "--listen_addresses=127.0.0.1", "--fsync=off"),
            *(f"--unix_socket_directories={self.folder}", "--shared_buffers=16MB"),
            *("--ssl=on", f"--ssl_cert_file={pem}", f"--ssl_key_file={pem}"),
            f"--hba_file={self._write('hba', _ACCESS)}",
        ]
        self.start()

    def start(self, disk=None):
        command = [PROGRAMS / "postgres", "-D", self.folder / "data", *self._options]
        if disk:
            command = [*disk.enter, f"-S{_NOBODY.pw_uid}", f"-G{_NOBODY.pw_gid}", *command]
        self._start(command, "is ready to", {} if disk else _ACCOUNT)

    def sql(self, *statements, database="postgres", role="postgres"):
        commands = (f"--command={statement}" for statement in (f"SET ROLE {role}", *statements))
        return self._run("psql", "-XqAt", "-vON_ERROR_STOP=1", *self._address, *commands, database)

    def new_database(self):
        """Owned by a role of the same name, which is no superuser."""
        self._databases += 1
        name = f"tenant{self._databases}"
        self.sql(
            f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'",
            f"CREATE DATABASE {name} OWNER {name}",
        )
        return name

    @property
    def _address(self):
        return [f"--host={self.folder}", f"--port={self.port}", "--username=postgres"]

    def _run(self, program, *arguments):
        done = subprocess.run(
            [PROGRAMS / program, *arguments],
            cwd=self.folder,
            capture_output=True,
            text=True,
            **_ACCOUNT,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


class PgBouncer(_Program):
    """With the defaults, but for what `settings` say."""

    def __init__(self, server, database, settings=""):
        if not PGBOUNCER:
            pytest.skip("Debian's pgbouncer is not installed")
        super().__init__()
        users = self._write("users", f'"{database}" "{PASSWORD}"\n')
        ini = self._write(
            "pgbouncer.ini",
            f"[databases]\n* = host={server.folder} port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            f"unix_socket_dir = {self.folder}\nauth_type = md5\nauth_file = {users}\n{settings}\n",
        )
        self._start([PGBOUNCER, ini], "process up")
