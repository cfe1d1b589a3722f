"""`repomaster keys`."""

import sys

import click

from repomaster.cmd import render
from repomaster.cmd.commands.click_base import Group
from repomaster.shared.config import load_providers
from repomaster.shared.config.keys import read_keys, store_key
from repomaster.shared.config.providers import PROVIDERS, checked_key
from repomaster.shared.errors import UsageError
from repomaster.shared.paths import locate
from repomaster.shared.settings import EMBEDDED

_SEARCH_SERVICE = "serper"
_MAX_KEY_BYTES = 8192

_provider_argument = click.argument(
    "provider",
    shell_complete=lambda ctx, param, typed: [
        name for name in (*PROVIDERS, _SEARCH_SERVICE) if name.startswith(typed)
    ],
)


@click.group(cls=Group)
def keys() -> None:
    """Store API keys in a file that only you can read. A key in the environment comes first."""


@keys.command("set")
@_provider_argument
def set_key(provider: str) -> None:
    """Store PROVIDER's key, typed at a hidden prompt or piped in."""
    name, paths = _holder(provider), locate()
    if sys.stdin is None:
        key = ""
    elif sys.stdin.isatty():
        key = click.prompt(f"Key for {name}", hide_input=True, err=True)
    else:
        key = sys.stdin.buffer.read(_MAX_KEY_BYTES + 1).decode("utf-8-sig", "replace")
    if not key.strip() or len(key) > _MAX_KEY_BYTES:
        raise UsageError("That is no key, so nothing was stored.")
    store_key(paths, name, checked_key(key.strip(), name))
    render.echo(f"Stored the {name} key in {paths.keys_file}.")


@keys.command("list")
def list_keys() -> None:
    """Name the providers that have a stored key."""
    render.echo("\n".join(sorted(read_keys(locate()))) or "No key is stored.")


@keys.command()
@_provider_argument
def remove(provider: str) -> None:
    """Remove PROVIDER's stored key."""
    paths = locate()
    # The provider may have left config.toml since its key was stored.
    name = provider.lower() if provider.lower() in read_keys(paths) else _holder(provider)
    store_key(paths, name, None)
    render.echo(f"No {name} key is stored now.")


def _holder(typed: str) -> str:
    name = _SEARCH_SERVICE if typed.lower() == _SEARCH_SERVICE else load_providers(locate()).named(typed)
    if name == EMBEDDED:
        raise UsageError("The embedded model needs no key.")
    return name
