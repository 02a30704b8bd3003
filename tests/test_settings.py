import json
import logging
import re
from dataclasses import fields
from pathlib import Path

import pytest

from tests.support.command import until
from tests.support.sites import rss
from youfeed.errors import UsageError
from youfeed.settings import Settings, load_settings_file


def test_values_are_read_in_their_units():
    settings = Settings.from_environment(
        {
            "YOUFEED_MIN_INTERVAL": "90s",
            "YOUFEED_RETENTION": "7d",
            "YOUFEED_MAX_BODY": "2 MiB",
            "YOUFEED_HOST_RATE": "0.5",
            "YOUFEED_RESOLVE": "Città.it=127.0.0.2, *=[::1]",
            "YOUFEED_LISTEN": "[::1]:9",
            "YOUFEED_CONTACT": "",
        }
    )
    assert (settings.min_interval, settings.retention) == (90, 7 * 86400)
    assert (settings.max_body, settings.host_rate) == (2 * 2**20, 0.5)
    assert settings.resolve == {"xn--citt-3na.it": "127.0.0.2", "*": "::1"}
    assert (settings.listen, settings.contact) == (("::1", 9), None)


@pytest.mark.parametrize(
    "setting",
    "MIN_INTERVAL=15 MIN_INTERVAL=0s MIN_INTERVAL=2h HOST_RATE=0 IP_RATE=nan MAX_BODY=big "
    "ALLOW_NETWORKS=lan RESOLVE=a.it RESOLVE=a.it=b.it IPV4_ONLY=maybe LISTEN=8080 "
    "STORIES=some LOG_LEVEL=loud PROXY=socks5://a.it:1080 PROXY=https://a.it PROXY=http://a.it/pac "
    "IMAGE_LOOKUPS=-1 PUBLIC_URL=ftp://a.it ROBOTS_TOKEN=You/Feed USER_AGENT=bøt".split(),
)
def test_a_bad_value_is_refused_by_name(setting):
    name, _, value = setting.partition("=")
    with pytest.raises(UsageError, match=f"YOUFEED_{name}"):
        Settings.from_environment({f"YOUFEED_{name}": value})


def test_the_proxy_stories_and_log_level_are_read():
    settings = Settings.from_environment(
        {
            "YOUFEED_PROXY": "http://me:hunter2@Proxy.test:3128/",
            "YOUFEED_STORIES": "off",
            "YOUFEED_LOG_LEVEL": "WARNING",
        }
    )
    assert settings.proxy == "http://me:hunter2@proxy.test:3128"
    assert (settings.stories, settings.log_level) == (False, logging.WARNING)
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("DB_URL", "DATABASE_URL"), ("MIN_INTERVALL", "MIN_INTERVAL"), ("contact", "CONTACT")],
)
def test_an_unknown_variable_is_warned_of_once_with_the_nearest_name(capsys, typed, meant):
    for _ in range(2):
        Settings.from_environment({f"YOUFEED_{typed}": "hunter2", "YOUFEED_LEASE": "1m", "A": "b"})
    assert capsys.readouterr() == (
        "",
        f"YOUFEED_{typed} is not a setting and is ignored: did you mean YOUFEED_{meant}?\n",
    )


def test_that_warning_is_json_in_a_json_log(capsys):
    Settings.from_environment({"YOUFEED_PROXI": "", "YOUFEED_LOG_FORMAT": "json"})
    line = json.loads(capsys.readouterr().err)
    assert line["level"] == "warning" and "YOUFEED_PROXY" in line["event"]


@pytest.mark.parametrize(
    "setting",
    ["DATABASE_URL=mysql://me:hunter2@db", "PROXY=http://me:hunter2/@a.it", "API_TOKEN=hunter2 3"],
)
def test_a_bad_secret_is_not_echoed(setting):
    name, _, value = setting.partition("=")
    with pytest.raises(UsageError) as refusal:
        Settings.from_environment({f"YOUFEED_{name}": value})
    assert "hunter2" not in str(refusal.value)


def test_every_setting_is_documented():
    page = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    assert {field.name.upper() for field in fields(Settings)} <= set(re.findall(r"`(\w+)`", page))


@pytest.fixture
def service_file(tmp_path):
    path = tmp_path / "youfeed.env"
    path.write_text(
        "# Ours.\nYOUFEED_DATABASE_URL=postgresql://db/news?sslmode=require&connect_timeout=5\n"
        "PGPASSWORD='a ${b} #c'\nYOUFEED_LEASE=1m\n"
    )
    return path


@pytest.mark.parametrize("given", [{}, {"YOUFEED_DATA_DIR": "/var/lib/youfeed/"}])
def test_a_command_gets_the_settings_of_the_service(service_file, given):
    load_settings_file(environment := given | {"YOUFEED_LEASE": "2m"}, service_file)
    settings = Settings.from_environment(environment)
    assert settings.database_url == "postgresql://db/news?sslmode=require&connect_timeout=5"
    assert (settings.lease, environment["PGPASSWORD"]) == (120, "a ${b} #c")
    unit = (Path(__file__).parents[1] / "docs" / "youfeed.service").read_text()
    assert f"YOUFEED_DATA_DIR={settings.data_dir}\n" in unit


@pytest.mark.parametrize(
    "given", [{"YOUFEED_DATA_DIR": "/srv/restored"}, {"YOUFEED_DATABASE_URL": "postgresql://b/c"}]
)
def test_a_command_pointed_at_another_database_does_not(service_file, given):
    load_settings_file(environment := dict(given), service_file)
    assert environment == given


def test_a_settings_file_that_cannot_be_read_stops_a_command_but_not_the_service(tmp_path):
    with pytest.raises(UsageError, match="cannot be read"):
        load_settings_file({}, tmp_path)
    load_settings_file({"STATE_DIRECTORY": "/var/lib/youfeed"}, tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_settings_file_is_read_however_it_was_saved(tmp_path, encoding):
    text = "YOUFEED_RETENTION=1h\r\nYOUFEED_LEASE=2m\r\nYOUFEED_CONTACT=città\r\n"
    (tmp_path / "env").write_bytes(text.encode(encoding))
    environment = {"YOUFEED_ENV_FILE": str(tmp_path / "env"), "YOUFEED_LEASE": "3m"}
    load_settings_file(environment)
    settings = Settings.from_environment(environment)
    assert (settings.retention, settings.lease, settings.contact) == (3600, 180, "città")


def test_a_name_in_lower_case_is_warned_of(capsys):
    Settings.from_environment({"youfeed_retention": "1d"})
    assert "is ignored: did you mean YOUFEED_RETENTION?" in capsys.readouterr().err


@pytest.mark.parametrize("body", [b"YOUFEED_LEASE=\x00", b"#" * 2**21], ids=["binary", "huge"])
def test_another_file_is_refused_as_settings(tmp_path, body):
    (tmp_path / "env").write_bytes(body)
    with pytest.raises(UsageError, match="no settings file"):
        load_settings_file({"YOUFEED_ENV_FILE": str(tmp_path / "env")})


def test_block_reaches_the_database_of_a_named_settings_file(youfeed, embedded, tmp_path):
    (tmp_path / "env").write_text(
        f"YOUFEED_DATABASE_URL={youfeed.environment['YOUFEED_DATABASE_URL']}\n"
    )
    assert embedded("block", "gone.test", env_file="env").stderr.splitlines() == [
        "Warning: the block of gone.test holds, but it has stopped nothing.",
        "No feed is on gone.test or its subdomains: check the spelling.",
    ]
    assert [host["host"] for host in youfeed.json("hosts")] == ["gone.test"]
    assert not (tmp_path / "data" / "postgres").exists()


def test_the_log_level_thins_the_services_log_and_debug_adds_each_request(youfeed, site):
    site["/feed.xml"] = rss("a")
    assert "debug   request host=" in youfeed("add", site.url(), log_level="debug").stderr
    service = youfeed.start("run", site.url(), site.url("/none.xml"), log_level="warning")
    until(lambda: "warning not_added" in service.output())
    assert "info" not in service.output()
