"""The keys that `repomaster keys set` stores."""

import json
import os

from repomaster.shared.config.providers import canonical_name
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths, make_private


def read_keys(paths: Paths) -> dict[str, str]:
    if not os.path.exists(paths.keys_file):
        return {}
    try:
        with open(paths.keys_file, "rb") as file:
            keys = json.loads(file.read().strip() or "{}")
        return {canonical_name(provider): key.strip() for provider, key in keys.items()}
    except (ValueError, AttributeError) as error:
        is_syntax = isinstance(error, json.JSONDecodeError)
        cause = str(error) if is_syntax else 'it must read {"PROVIDER": "KEY"}'
        raise RepoMasterError(
            f"{paths.keys_file} is damaged ({cause}); mend it, or delete it and run `repomaster keys set`."
        ) from None


def store_key(paths: Paths, provider: str, key: str | None) -> None:
    """Set a provider's key, or remove it when `key` is None."""
    from repomaster.shared.disk import locked, replacing

    make_private(paths.config)
    with locked(paths.config):
        keys = {**read_keys(paths), provider: key}
        with replacing(paths.keys_file) as file:
            file.write(json.dumps({name: value for name, value in keys.items() if value}, indent=2).encode())
