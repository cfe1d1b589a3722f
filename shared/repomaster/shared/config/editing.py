"""Changes the user's config.toml, and leaves its comments, layout and line ends as they are."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from repomaster.shared.disk import locked
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.userfile import UserFile


@contextlib.contextmanager
def editing_config(paths: Paths) -> Iterator[dict[str, Any]]:
    """The document, which is saved when the block ends."""
    path = os.path.realpath(paths.config_file)
    try:
        make_private(os.path.dirname(path))
        with locked(os.path.dirname(path)):
            file = UserFile(path)
            file.check_writable()
            document = tomlkit.parse(file.text)
            yield document
            file.save(tomlkit.dumps(document))
    except (OSError, UnicodeError, TOMLKitError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise RepoMasterError(f"Cannot change {paths.config_file}: {cause}.") from error
