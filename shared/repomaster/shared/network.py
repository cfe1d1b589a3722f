"""Proxies and certificates, taken from the client's environment rather than the daemon's."""

import functools
import ipaddress
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

from repomaster.shared.errors import RepoMasterError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def is_loopback(url: str) -> bool:
    """Whether it leads to this machine. A client that is told 0.0.0.0 connects to itself."""
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".") == "localhost"
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str, network: Mapping[str, str]) -> str | None:
    """The proxy through which to reach a URL. `localhost`, 127.0.0.1 and ::1 are always reached directly."""
    proxies = {
        name.lower().removesuffix("_proxy"): value
        for name, value in sorted(network.items())  # lower case sorts last and wins, as in curl
        if name.lower().endswith("_proxy") and value
    }
    parts = urlsplit(url)
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy:
        return None
    host, port = (parts.hostname or "").rstrip("."), parts.port or (443 if parts.scheme == "https" else 80)
    exempt = [*_LOOPBACK, *proxies.get("no", "").lower().replace(",", " ").replace(";", " ").split()]
    if any(_covers(entry, host, port) for entry in exempt):
        return None
    scheme, separator, address = proxy.rpartition("://")
    if not separator:
        return f"http://{address}"
    return f"socks5://{address}" if scheme == "socks" else proxy


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is `*`, a domain, an address, a CIDR range or `10.1.*`, perhaps with a port."""
    entry = entry.rpartition("://")[2].rstrip("/")
    pattern, colon, digits = entry.rpartition(":")
    if not (colon and digits.isdecimal() and (":" not in pattern or "]" in pattern or "/" in pattern)):
        pattern = entry  # it has no port, although it may be an IPv6 address
    elif int(digits) != port:
        return False
    pattern = pattern.replace("[", "").replace("]", "")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        domain = pattern.removeprefix("*").strip(".")
        return pattern == "*" or host == domain or host.endswith(f".{domain}")
    if pattern.endswith("*"):
        return host.startswith(pattern[:-1])
    try:
        addresses = ipaddress.ip_network(pattern, strict=False)
    except ValueError:
        return False
    return address in addresses or (getattr(address, "ipv4_mapped", None) or address) in addresses


def certificate_file(network: Mapping[str, str]) -> str | None:
    return network.get("SSL_CERT_FILE") or network.get("REQUESTS_CA_BUNDLE") or network.get("CURL_CA_BUNDLE")


def tls_context(network: Mapping[str, str]) -> ssl.SSLContext:
    return _load_certificates(certificate_file(network) or None, network.get("SSL_CERT_DIR") or None)


@functools.lru_cache(maxsize=4)
def _load_certificates(bundle: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=bundle, capath=folder)
    except OSError as error:
        raise RepoMasterError(f"Cannot load the certificates in {bundle or folder}: {error}.") from error
