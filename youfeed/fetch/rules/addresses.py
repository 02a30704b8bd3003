"""The address guard: users supply our URLs, so only public addresses are fetched."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from youfeed.errors import BadUrl
from youfeed.settings import Network
from youfeed.urls import Url, is_address

# IANA's special-purpose registries. Listed here because `is_global` differs between Python's
# patch releases.
_SPECIAL = [
    ip_network(network)
    for network in (
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 "
        "192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
        "224.0.0.0/3 2001::/23 2001:db8::/32 3fff::/20"
    ).split()
]
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# The endings that are reserved for a machine or its network, or that routers hand out.
_LOCAL_NAMES = tuple(
    f".{name}"
    for name in (
        "localhost localdomain local internal intranet private arpa lan home corp domain router "
        "station fritz.box"
    ).split()
)


def may_fetch(address: str, allowed: Iterable[Network] = ()) -> bool:
    literal, is_public = _judge(address)
    return is_public or any(literal in network for network in allowed)


def may_embed(url: str, allowed: tuple[Network, ...] = ()) -> bool:
    """Whether a browser or an app may load this unasked, from inside its reader's network."""
    return _may_embed_from("/".join(url.split("/", 3)[:3]), allowed)


@lru_cache(maxsize=1024)
def _may_embed_from(origin: str, allowed: tuple[Network, ...]) -> bool:
    try:
        host = Url.parse(origin).host
    except BadUrl:
        return False
    if is_address(host):
        return may_fetch(host, allowed)
    return "." in host and not f".{host}".endswith(_LOCAL_NAMES)


@lru_cache(maxsize=1024)
def _judge(address: str) -> tuple[IPv4Address | IPv6Address, bool]:
    literal = ip_address(address)
    if isinstance(literal, IPv6Address):
        literal = literal.ipv4_mapped or literal
    reached = literal
    if isinstance(literal, IPv6Address):
        translated = IPv4Address(int(literal) & 0xFFFFFFFF) if literal in _NAT64 else None
        reached = translated or literal.sixtofour or literal
    is_unicast = reached.version == 4 or reached in _GLOBAL_UNICAST
    return literal, is_unicast and not any(reached in network for network in _SPECIAL)
