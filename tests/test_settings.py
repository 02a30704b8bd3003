import json
import logging
import re
from dataclasses import fields
from pathlib import Path

import pytest

from youfeed.errors import UsageError
from youfeed.settings import Settings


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
