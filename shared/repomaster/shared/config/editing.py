"""Changes the user's config.toml, and leaves its comments, layout and line ends as they are."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from repomaster.shared.disk import locked, replacing
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths, make_private

_BOM = "\ufeff"


@contextlib.contextmanager
def editing_config(paths: Paths) -> Iterator[dict[str, Any]]:
    """The document, which is saved when the block ends."""
    path = os.path.realpath(paths.config_file)  # people link it into a folder of dotfiles
    try:
        make_private(os.path.dirname(path))
        with locked(os.path.dirname(path)):
            text, mode = "", 0o600
            if os.path.exists(path):
                mode = stat.S_IMODE(os.stat(path).st_mode)
                with open(path, "r+", encoding="utf-8", newline="") as old:  # fails if it is read-only
                    text = old.read()
            document = tomlkit.parse(text.removeprefix(_BOM).replace("\r\n", "\n"))
            yield document
            edited = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
            with replacing(path) as new:
                os.fchmod(new.fileno(), mode)
                new.write((_BOM * text.startswith(_BOM) + edited).encode())
    except (OSError, UnicodeError, TOMLKitError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise RepoMasterError(f"Cannot change {paths.config_file}: {cause}.") from error
