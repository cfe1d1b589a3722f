"""Which addresses a page may be fetched from. Pure: the caller resolves names and connects."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from repomaster.daemon.web.values import WebError

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some releases of Python take the first for global; the second is Azure's metadata host.
_ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))
# Local proxies with "fake IP" DNS answer every name from this range.
_PLACEHOLDERS = ip_network("198.18.0.0/15")
_LOCAL_SUFFIXES = (
    ".localhost",
    ".local",
    ".localdomain",
    ".internal",
    ".lan",
    ".corp",
    ".home",
    ".arpa",
    ".svc",
)


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        inner = IPv4Address(int(address) % 2**32) if address in _NAT64 else address.ipv4_mapped
        if inner := inner or address.sixtofour:
            return is_public(str(inner))
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in net for net in _ALSO_PRIVATE)


def permitted(host: str, port: int, addresses: Sequence[str], allow: Sequence[str]) -> list[str]:
    """Those of a host's addresses that may be connected to. With none, it raises."""
    if _is_listed(host, port, allow):
        return list(addresses)
    found = [address for address in addresses if is_public(address) or _is_listed(address, port, allow)]
    if not found:
        raise _refusal(host, port)
    return found


def check_proxied(host: str, port: int, addresses: Sequence[str], allow: Sequence[str]) -> None:
    """A proxy picks the address itself, so every one that we know of must pass, or else the name must."""
    known = [address for address in addresses if address == host or ip_address(address) not in _PLACEHOLDERS]
    for address in known:
        permitted(host, port, [address], allow)
    name = host.lower().rstrip(".")
    # A last label that is a number makes the name an address in disguise.
    is_local = "." not in name or name.endswith(_LOCAL_SUFFIXES) or not name.rpartition(".")[2][:1].isalpha()
    if not known and is_local and not _is_listed(host, port, allow):
        raise _refusal(host, port)


def _endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _is_listed(host: str, port: int, allow: Sequence[str]) -> bool:
    return _endpoint(host, port).lower() in (entry.strip().lower() for entry in allow)


def _refusal(host: str, port: int) -> WebError:
    return WebError(
        f"{host} is a private or local address, which is not fetched. "
        f"To allow it, add {_endpoint(host, port)} to REPOMASTER_WEB_ALLOW."
    )
