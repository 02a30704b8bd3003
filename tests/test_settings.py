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
    "IMAGE_LOOKUPS=-1 PUBLIC_URL=ftp://a.it ROBOTS_TOKEN=You/Feed USER_AGENT=bøt".split(),
)
def test_a_bad_value_is_refused_by_name(setting):
    name, _, value = setting.partition("=")
    with pytest.raises(UsageError, match=f"YOUFEED_{name}"):
        Settings.from_environment({f"YOUFEED_{name}": value})


def test_a_bad_secret_is_not_echoed():
    with pytest.raises(UsageError) as refusal:
        Settings.from_environment({"YOUFEED_DATABASE_URL": "mysql://me:hunter2@db"})
    assert "hunter2" not in str(refusal.value)


def test_every_setting_is_documented():
    page = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    assert {field.name.upper() for field in fields(Settings)} <= set(re.findall(r"`(\w+)`", page))
