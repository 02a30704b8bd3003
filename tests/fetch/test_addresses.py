from ipaddress import ip_network

import pytest

from youfeed.fetch.resolver import may_fetch

NOT_PUBLIC_V4 = (
    "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.255.0.1 169.254.1.1 172.16.0.1 "
    "172.31.255.255 192.0.0.8 192.168.1.1 198.18.0.1 203.0.113.7 224.0.0.1 255.255.255.255"
).split()


@pytest.mark.parametrize("form", ["{}", "::ffff:{}", "64:ff9b::{}", "64:ff9b:1::{}", "::{}"])
@pytest.mark.parametrize("address", NOT_PUBLIC_V4)
def test_special_ranges_are_refused_in_every_form(form, address):
    assert not may_fetch(form.format(address))


@pytest.mark.parametrize("address", ":: ::1 fe80::1 fd00::1 fec0::1 ff02::1 2002:7f00:1::".split())
def test_special_ipv6_ranges_are_refused(address):
    assert not may_fetch(address)


@pytest.mark.parametrize(
    "address", "100.63.255.255 100.128.0.0 172.32.0.1 2a00::1 64:ff9b::100.128.0.0".split()
)
def test_public_addresses_pass(address):
    assert may_fetch(address)


def test_an_allowed_network_opens_only_itself():
    allowed = [ip_network("10.1.0.0/16")]
    assert may_fetch("10.1.2.3", allowed)
    assert not may_fetch("10.2.0.1", allowed)
    assert not may_fetch("64:ff9b::10.1.2.3", allowed)
