"""The guard is pure, so none of these addresses is contacted."""

import pytest

from repomaster.daemon.web import WebError
from repomaster.daemon.web.guard import check_proxied, is_public, permitted

PRIVATE = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16
    192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fc00::1 fd00:ec2::254 fec0::1 ff02::1
    ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1
"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_private_addresses_in_every_notation(address):
    assert not is_public(address)


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
)
def test_public_addresses(address):
    assert is_public(address)


def test_only_a_hosts_public_addresses_are_connected_to():
    assert permitted("example.org", 443, ["10.0.0.1", "8.8.8.8"], ()) == ["8.8.8.8"]


def test_an_exception_holds_for_its_host_and_port_alone():
    assert permitted("wiki", 80, ["10.0.0.1"], ["Wiki:80"]) == ["10.0.0.1"]
    assert permitted("localhost", 80, ["127.0.0.1", "::1"], ["[::1]:80"]) == ["::1"]
    with pytest.raises(WebError, match="add wiki:81 to REPOMASTER_WEB_ALLOW"):
        permitted("wiki", 81, ["10.0.0.1"], ["wiki:80", "other:81"])


@pytest.mark.parametrize(
    ("host", "addresses", "passes"),
    [
        ("example.org", [], True),
        ("example.org", ["8.8.8.8"], True),
        ("example.org", ["198.18.0.7"], True),
        ("listed", [], True),
        ("198.18.0.7", ["198.18.0.7"], False),
        ("example.org", ["8.8.8.8", "10.0.0.1"], False),
        ("intranet", [], False),
        ("db.internal.", [], False),
        ("0x7f.1.", [], False),
    ],
)
def test_behind_a_proxy(host, addresses, passes):
    try:
        check_proxied(host, 80, addresses, ["listed:80"])
    except WebError:
        assert not passes
    else:
        assert passes
