"""Settings from YOUFEED_* variables.

Not pydantic-settings: each field would still need its reader below, for its unit and its advice,
and every command would start 0.12 s later and 9 MB larger, as only the HTTP server needs pydantic.
"""

import io
import ipaddress
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from youfeed import log
from youfeed.display import DAY, HOUR, MINUTE, parse_duration, parse_size, printable, size
from youfeed.errors import BadUrl, UsageError
from youfeed.urls import Url, parse_host

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_PREFIX = "YOUFEED_"
_FILE_VARIABLE = "YOUFEED_ENV_FILE"
_MAX_FILE = 2**20
# Both as in docs/youfeed.service.
_SERVICE_FILE = Path("/etc/youfeed.env")
_SERVICE_DATA_DIR = "/var/lib/youfeed"


def _seconds(least: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        if (seconds := parse_duration(text)) < least:
            raise ValueError(f"write at least {least:g}s")
        return seconds

    return read


def _number(kind: type[float], least: float, most: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        digits = r"[0-9]+" if kind is int else r"[0-9]*\.?[0-9]+"
        if not re.fullmatch(digits, text) or not least <= kind(text) <= most:
            whole = "whole " if kind is int else ""
            raise ValueError(f"write a {whole}number from {least:g} to {most:g}")
        return kind(text)

    return read


def _matching(pattern: str, advice: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return read


def _switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("write on or off")
    return text.lower() in ("1", "true", "yes", "on")


def _body_size(text: str) -> int:
    if (length := parse_size(text)) < 1:
        raise ValueError("write a size above zero")
    return length


def _items(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def _networks(text: str) -> tuple[Network, ...]:
    items = () if text.lower() == "none" else _items(text)
    return tuple(ipaddress.ip_network(item, strict=False) for item in items)


def _overrides(text: str) -> dict[str, str]:
    overrides = {}
    for item in _items(text):
        name, equals, address = (part.strip() for part in item.partition("="))
        if not equals:
            raise ValueError("write name=address pairs, separated by commas")
        overrides[name if name == "*" else parse_host(name)] = str(
            ipaddress.ip_address(address.strip("[]"))
        )
    return overrides


def _listen(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]*):([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise ValueError("write address:port, such as 127.0.0.1:8080")
    return match[1].strip("[]") or "0.0.0.0", int(match[2])


def _base_url(text: str) -> str:
    return str(Url.parse(text)).rstrip("/")


def _proxy(text: str) -> str:
    with suppress(BadUrl):  # Its message could quote a part of the password.
        if (url := Url.parse(text)).scheme == "http" and url.target == "/":
            return url.full.removesuffix("/")
    raise ValueError("write http://host:port or http://user:password@host:port")


def _log_level(text: str) -> int:
    if text.lower() not in ("debug", "info", "warn", "warning", "error", "critical"):
        raise ValueError("write debug, info, warning or error")
    return logging.getLevelNamesMapping()[text.upper()]


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _setting(default: Any, read: Callable[[str], Any], *, secret: bool = False) -> Any:
    return field(default_factory=lambda: default, repr=not secret, metadata={"read": read})


_header_text = _matching(r"[ -~]{1,500}", "write up to 500 printable ASCII characters")


@dataclass(frozen=True)
class Settings:
    """Durations are in seconds. docs/settings.md explains each field."""

    database_url: str | None = _setting(
        None,
        _matching(
            r"(postgres(ql)?://|\w+\s*=).*", "write postgresql://user:password@host/database"
        ),
        secret=True,
    )
    data_dir: Path | None = _setting(None, _path)
    user_agent: str = _setting("YouFeed/2.0 (+https://www.youfeed.it/bot)", _header_text)
    robots_token: str = _setting(
        "YouFeed", _matching(r"[A-Za-z_-]+", "write letters, '_' and '-' only")
    )
    contact: str | None = _setting(None, printable)
    source_addresses: tuple[str, ...] = _setting((), _items)
    reply_hours: int = _setting(48, _number(int, 1, 1000))
    signing_key: Path | None = _setting(None, _path)
    signature_agent: str | None = _setting(None, _base_url)
    signature_form: str = _setting(
        "string", _matching("string|dictionary", "write string or dictionary")
    )
    min_interval: float = _setting(15 * MINUTE, _seconds(1))
    max_interval: float = _setting(HOUR, _seconds(1))
    robots_ttl: float = _setting(DAY, _seconds(1))
    host_rate: float = _setting(2, _number(float, 0.001, 100_000))
    ip_rate: float = _setting(8, _number(float, 0.001, 100_000))
    timeout: float = _setting(30, _seconds(0.1))
    max_body: int = _setting(15 * 2**20, _body_size)
    lease: float = _setting(5 * MINUTE, _seconds(1))
    concurrency: int = _setting(1500, _number(int, 1, 10_000))
    allow_networks: tuple[Network, ...] = _setting((), _networks)
    resolve: Mapping[str, str] = _setting({}, _overrides)
    proxy: str | None = _setting(None, _proxy, secret=True)
    ipv4_only: bool = _setting(False, _switch)
    image_lookups: int = _setting(3, _number(int, 0, 20))
    excerpt_length: int = _setting(300, _number(int, 0, 2000))
    retention: float = _setting(90 * DAY, _seconds(1))
    stories: bool = _setting(True, _switch)
    listen: tuple[str, int] = _setting(("127.0.0.1", 8080), _listen)
    api_token: str | None = _setting(
        None, _matching(r"[!-~]+", "write printable ASCII without spaces"), secret=True
    )
    trusted_proxies: tuple[Network, ...] = _setting(_networks("127.0.0.0/8, ::1"), _networks)
    user_header: str | None = _setting(
        None, _matching(r"[A-Za-z0-9_-]+", "write a header's name, such as Remote-User")
    )
    privacy_url: str | None = _setting(
        None, _matching(r"(https?://|/)\S+", "write an address such as https://example.org/privacy")
    )
    public_url: str | None = _setting(None, _base_url)
    log_format: str = _setting("text", _matching("text|json", "write text or json"))
    log_level: int = _setting(logging.INFO, _log_level)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] | None = None) -> "Settings":
        """By default the process's own, together with the machine's settings file."""
        if environment is None:
            load_settings_file(environment := os.environ)
        known = {_PREFIX + setting.name.upper(): setting for setting in fields(cls)}
        values = {}
        for name, setting in known.items():
            if text := environment.get(name, "").strip():
                try:
                    values[setting.name] = setting.metadata["read"](text)
                except (ValueError, BadUrl) as error:
                    given = f"={printable(text)}" if setting.repr else ""
                    raise UsageError(
                        f"{name}{given} is not valid: {str(error).rstrip('.')}."
                    ) from None
        settings = cls(**values)
        for name in sorted(environment):
            if name.upper().startswith(_PREFIX) and name not in (*known, _FILE_VARIABLE):
                _warn_of_unknown(name, (*known, _FILE_VARIABLE), settings.log_format)
        return settings

    def __post_init__(self) -> None:
        if self.min_interval > self.max_interval:
            raise UsageError(
                "YOUFEED_MIN_INTERVAL is longer than YOUFEED_MAX_INTERVAL: change one of them."
            )

    def checked_user_agent(self, user_agent: str) -> str:
        """An operator's User-Agent for one feed, which must not hide who we are."""
        try:
            _header_text(user_agent)
        except ValueError as error:
            raise UsageError(f"That User-Agent is not valid: {error}.") from None
        if self.robots_token.lower() not in user_agent.lower():
            raise UsageError(f"A feed's User-Agent must contain the token {self.robots_token}.")
        return user_agent


def load_settings_file(
    environment: MutableMapping[str, str], service_file: Path = _SERVICE_FILE
) -> None:
    """Adds the variables that are not set yet, so that a command works on the service's database.

    The service's file is left out for a command that is pointed at another database.
    """
    if named := environment.get(_FILE_VARIABLE):
        values = _read_variables(Path(named))
    elif not service_file.exists() or "YOUFEED_DATABASE_URL" in environment:
        return
    elif environment.get("STATE_DIRECTORY") == _SERVICE_DATA_DIR:
        return  # We are the service, and systemd has read it for us, as root.
    else:
        folder = environment.get("YOUFEED_DATA_DIR", "").rstrip("/")
        if folder not in ("", _SERVICE_DATA_DIR) and not os.access(service_file, os.R_OK):
            return
        values = {"YOUFEED_DATA_DIR": _SERVICE_DATA_DIR} | _read_variables(service_file)
        if folder not in ("", values["YOUFEED_DATA_DIR"].rstrip("/")):
            return
    for name, value in values.items():
        environment.setdefault(name, value)


def _read_variables(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    try:
        with path.open("rb") as file:
            body = file.read(_MAX_FILE + 1)
    except OSError as error:
        raise UsageError(
            f"The settings in {path} cannot be read ({error.strerror}): run this as the service's "
            "user, and let that user read the file."
        ) from None
    # JSON has the same encodings to tell apart: UTF-8, and the UTF-16 that PowerShell writes.
    text = body.decode(json.detect_encoding(body), "replace")
    if len(body) > _MAX_FILE or "\x00" in text:
        raise UsageError(f"{path} is no settings file: give text of up to {size(_MAX_FILE)}.")
    found = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    return {name: value for name, value in found.items() if value is not None}


def _warn_of_unknown(name: str, known: Iterable[str], log_format: str) -> None:
    from difflib import SequenceMatcher

    def likeness(other: str) -> float:
        return SequenceMatcher(None, name[len(_PREFIX) :].upper(), other[len(_PREFIX) :]).ratio()

    log.notice(
        f"{name} is not a setting and is ignored: did you mean {max(known, key=likeness)}?",
        log_format,
    )
