"""Proxies and certificates, taken from the client's environment rather than the daemon's."""

import functools
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

from repomaster.shared.errors import RepoMasterError


def proxy_for(url: str, network: Mapping[str, str]) -> str | None:
    """The proxy through which to reach a URL. This machine's own servers are always reached directly."""
    # urllib.request is slow to import, and most users have no proxy.
    proxies = {
        name.lower().removesuffix("_proxy"): value
        for name, value in sorted(network.items())  # lower case sorts last and wins, as in curl
        if name.lower().endswith("_proxy") and value
    }
    parts = urlsplit(url)
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or parts.hostname in ("localhost", "127.0.0.1", "::1"):
        return None

    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(parts.netloc.rpartition("@")[2], proxies):
        return None
    scheme, separator, address = proxy.rpartition("://")
    if not separator:
        return f"http://{address}"
    return f"socks5://{address}" if scheme == "socks" else proxy


def tls_context(network: Mapping[str, str]) -> ssl.SSLContext:
    bundle = (
        network.get("SSL_CERT_FILE") or network.get("REQUESTS_CA_BUNDLE") or network.get("CURL_CA_BUNDLE")
    )
    return _load_certificates(bundle or None, network.get("SSL_CERT_DIR") or None)


@functools.lru_cache(maxsize=4)
def _load_certificates(bundle: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=bundle, capath=folder)
    except OSError as error:
        raise RepoMasterError(f"Cannot load the certificates in {bundle or folder}: {error}.") from error
