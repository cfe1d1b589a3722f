"""Moved to `repomaster.shared.network`."""

from repomaster.shared.network import proxy_for, tls_context

__all__ = ["proxy_for", "tls_context"]
