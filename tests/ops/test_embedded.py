"""The embedded server, through the installed command."""

import os
import pwd
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.command import until
from tests.support.sites import rss
from youfeed.ops.embedded import Layout

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def layout_of(folder):
    return Layout(folder / "postgres")


def test_six_commands_share_one_server_in_an_awkward_folder_and_it_stops(embedded, tmp_path):
    parent = tmp_path / "private"
    parent.mkdir(mode=0o700)
    folder = parent / 'it\'s a, "folder" $HOME è' / ("long " * 30)[:-1]
    commands = [embedded.start("status", "--json", data_dir=folder) for _ in range(6)]
    assert [command.wait(100) for command in commands] == [0] * 6, commands[0].output()
    assert parent.stat().st_mode & 0o777 == 0o700
    until(lambda: not layout_of(folder).is_kept())
    assert layout_of(folder).server() is None


def test_it_survives_kill_9_of_everything(embedded, site, tmp_path):
    site["/feed.xml"] = rss("a")
    service = embedded.serve(site.url())
    server = psutil.Process(layout_of(tmp_path / "data").server()[0])
    for process in (service, server.parent(), *server.children(), server):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert [entry["title"] for entry in embedded.json("entries")] == ["a"]


def test_a_server_whose_keeper_was_killed_is_adopted_and_stopped(embedded, tmp_path):
    layout = layout_of(tmp_path / "data")
    service = embedded.serve()
    psutil.Process(layout.server()[0]).parent().kill()
    embedded("status")
    service.kill()
    until(lambda: layout.server() is None)


@as_root
@pytest.mark.parametrize("has_user_namespaces", [True, False])
def test_other_local_users_cannot_get_in(embedded, tmp_path, has_user_namespaces):
    path = os.environ["PATH"] if has_user_namespaces else str(tmp_path)  # Where unshare is not.
    embedded.serve(PATH=path)
    pid, socket_folder, _ = layout_of(tmp_path / "data").server()
    assert psutil.Process(pid).net_connections("inet") == []
    stranger = pwd.getpwnam("daemon")
    attempt = subprocess.run(["ls", socket_folder], user=stranger.pw_uid, capture_output=True)
    assert attempt.returncode != 0 and b"ermission denied" in attempt.stderr
    assert embedded.json("status")["workers"] == 1


@as_root
def test_it_works_as_an_ordinary_user(embedded):
    ordinary = ["unshare", "--user", "--map-user=1234", "--map-group=1234"]
    if subprocess.run([*ordinary, "true"]).returncode:
        pytest.skip("user namespaces are forbidden here")
    command = [*ordinary, sys.executable, "-m", "youfeed", "feeds", "--json"]
    # The keeper must find the same youfeed as the command.
    environment = embedded.environment | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_data_of_another_major_version_is_refused_and_kept(embedded, tmp_path):
    data = layout_of(tmp_path / "data").data
    data.mkdir(parents=True)
    (data / "PG_VERSION").write_text("16\n")
    assert "PostgreSQL 16" in embedded("status", status=1).stderr
    assert [file.name for file in data.iterdir()] == ["PG_VERSION"]


@pytest.mark.long
async def test_a_backup_restores_whole_into_the_embedded_server_or_another(
    embedded, site, tmp_path, new_database
):
    site["/feed.xml"] = rss("a", "b")
    embedded("add", site.url())
    embedded("block", "gone.test")
    listings = ("feeds", "entries", "hosts", "token")
    original = [embedded.json(listing) for listing in listings]
    embedded("backup", "dump")
    assert "in use" in embedded("restore", "dump", status=1).stderr
    (tmp_path / "damaged").write_bytes((tmp_path / "dump").read_bytes()[:-100])
    for target in ({"data_dir": tmp_path / "other"}, {"database_url": await new_database()}):
        assert "changed nothing" in embedded("restore", "damaged", status=1, **target).stderr
        embedded("restore", "dump", **target)
        assert [embedded.json(listing, **target) for listing in listings] == original
    site["/feed.xml"] = rss("c", "a", "b")
    assert embedded.json("poll", "--all", **target)["new_entries"] == 1
