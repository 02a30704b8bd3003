"""YOUFEED_DATABASE_URL as providers write it, with libpq's parameters.

asyncpg reads those of addresses, passwords and TLS. It would send the rest to the server, which
refuses them, so they are read here.
"""

import os
import re
import socket
import ssl
from urllib.parse import parse_qsl, urlencode

from youfeed.display import printable
from youfeed.errors import UsageError

_FOR_ASYNCPG = frozenset(
    "host port dbname database user password passfile service target_session_attrs krbsrvname "
    "gsslib sslmode sslcert sslkey sslpassword sslrootcert sslcrl sslnegotiation "
    "ssl_min_protocol_version ssl_max_protocol_version".split()
)
# What asyncpg cannot do, each with the values that ask for nothing more than it does.
_SECURITY = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    **dict.fromkeys(("require_auth", "requirepeer", "sslcrldir", "hostaddr"), ()),
}
_HARMLESS = {
    "client_encoding": ("utf8", "utf-8", "auto"),
    "gssdelegation": ("0",),
    "load_balance_hosts": ("disable",),
    "sslcompression": ("0",),
}
_VARIABLES = {
    "application_name": "PGAPPNAME",
    "channel_binding": "PGCHANNELBINDING",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "gssencmode": "PGGSSENCMODE",
    "options": "PGOPTIONS",
    "require_auth": "PGREQUIREAUTH",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
}
# With our defaults: the kernel's own take two hours to notice a server that has vanished.
_TCP_OPTIONS = {
    "keepalives_idle": ("TCP_KEEPIDLE", 60),
    "keepalives_interval": ("TCP_KEEPINTVL", 10),
    "keepalives_count": ("TCP_KEEPCNT", 6),
    "tcp_user_timeout": ("TCP_USER_TIMEOUT", 0),
}
_REQUIRING_TLS = ("require", "verify-ca", "verify-full")
_URL = re.compile(r"postgres(?:ql)?://([^/?]*@)?([^/?]*)([^?]*)\??(.*)")
_KEYWORD = re.compile(r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\])*))")
_OPTION = re.compile(r"(?:-c\s*|--)([\w.-]+)=((?:\\.|[^\s\\])*)")
CONNECT_TIMEOUT = 10


class Dsn:
    def __init__(self, text: str) -> None:
        userinfo, hosts, path, given = _split(text)
        if "service" not in given:  # Whose file goes before the environment.
            given = {n: os.environ[v] for n, v in _VARIABLES.items() if os.getenv(v)} | given
        # Each step takes its own parameters out, and those of asyncpg are left.
        self.notices = [
            *_replace_channel_binding(given),
            *_settle_tls(given),
            *_drop_unsupported(given),
        ]
        self.connect_timeout = _whole_number(given, "connect_timeout", CONNECT_TIMEOUT) or None
        self.socket_options = _socket_options(given)
        # A pooler refuses nearly all settings in the startup message, so the rest are SET later.
        self.startup, self.session = _server_settings(given)
        self.seeks_primary = (
            "," in hosts + given.get("host", "") and "target_session_attrs" not in given
        )
        # One a host, so that each gets the whole of `connect_timeout`, as in libpq.
        query = urlencode(given)
        self.urls = [f"postgresql://{userinfo}{host}{path}?{query}" for host in hosts.split(",")]


def invalid(advice: str) -> UsageError:
    return UsageError(f"YOUFEED_DATABASE_URL is not valid: {printable(advice).rstrip('.')}.")


def _split(text: str) -> tuple[str, str, str, dict[str, str]]:
    if url := _URL.fullmatch(text):
        return url[1] or "", url[2], url[3], dict(parse_qsl(url[4]))
    if _KEYWORD.sub("", text).strip():
        raise invalid("write postgresql://user:password@host/database")
    pairs = _KEYWORD.findall(text)
    return "", "", "", {name: _unescape(quoted or bare) for name, quoted, bare in pairs}


def _replace_channel_binding(given: dict[str, str]) -> list[str]:
    """Verifying the certificate keeps out a machine in the middle, as channel binding would."""
    if given.get("channel_binding") != "require":
        return []
    del given["channel_binding"]
    if given.get("sslmode") != "verify-ca":  # Which names an authority of the server's own.
        given["sslmode"] = "verify-full"
    return [
        "channel_binding=require in YOUFEED_DATABASE_URL is not supported, so the server's "
        f"certificate is verified instead, as by sslmode={given['sslmode']}."
    ]


def _settle_tls(given: dict[str, str]) -> list[str]:
    own_root = os.path.expanduser("~/.postgresql/root.crt")  # noqa: PTH111 (HOME may be unknown)
    if given.get("sslmode") == "verify-full" and not os.access(own_root, os.F_OK):
        given.setdefault("sslrootcert", "system")
    if given.get("sslrootcert") == "system":
        # Anybody can get a public certificate, so only its name proves anything.
        given["sslmode"] = "verify-full"
        paths = ssl.get_default_verify_paths()
        given["sslrootcert"] = paths.cafile or f"{paths.openssl_capath}/ca-certificates.crt"
    if given.get("sslmode") in _REQUIRING_TLS:
        for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
            if name in given and not os.access(given[name], os.R_OK):
                raise invalid(f"{name}={given[name]} cannot be read")
    elif "sslrootcert" in given and "service" not in given:
        return [
            "sslrootcert in YOUFEED_DATABASE_URL is not used without an sslmode that requires TLS: "
            "add sslmode=verify-full."
        ]
    return []


def _drop_unsupported(given: dict[str, str]) -> list[str]:
    notices = []
    for name, granted in (_SECURITY | _HARMLESS).items():
        if (value := given.pop(name, "")) and value.lower() not in granted:
            if name in _SECURITY:
                raise invalid(
                    f"{name}={value} is not supported, so remove it if you can do without"
                )
            notices.append(f"{name}={value} in YOUFEED_DATABASE_URL is not supported, and ignored.")
    return notices


def _socket_options(given: dict[str, str]) -> list[tuple[int, int, int]]:
    options = [(socket.SOL_SOCKET, int(socket.SO_KEEPALIVE), _whole_number(given, "keepalives", 1))]
    for name, (constant, default) in _TCP_OPTIONS.items():
        if (value := _whole_number(given, name, default)) and hasattr(socket, constant):
            options.append((socket.IPPROTO_TCP, getattr(socket, constant), value))
    return options


def _server_settings(given: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Takes out all that is left but asyncpg's own. The server names any that it does not know."""
    fallback = given.pop("fallback_application_name", "youfeed")
    startup = {"application_name": given.pop("application_name", fallback)}
    options = given.pop("options", "")
    if _OPTION.sub("", options).strip():  # Such as endpoint=…, which a provider's proxy routes by.
        startup["options"], options = options, ""
    session = {n.replace("-", "_"): _unescape(value) for n, value in _OPTION.findall(options)}
    return startup, session | {name: given.pop(name) for name in given.keys() - _FOR_ASYNCPG}


def _whole_number(given: dict[str, str], name: str, default: int) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}", text := given.pop(name, str(default))):
        raise invalid(f"{name} takes a whole number")
    return max(int(text), 0)


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)
