"""Carries out a part's change on its file, and remembers what was created so that removing is exact."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

from tomlkit.exceptions import TOMLKitError

from repomaster.cmd.wiring.document import Document
from repomaster.cmd.wiring.launcher import Launcher
from repomaster.cmd.wiring.parts import Hooks, Plugin, SettingsPart
from repomaster.shared.disk import locked, remove, replacing
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.userfile import UserFile


class Created:
    """What `setup` made that was not there before. An entry is a path, followed by keys within that file."""

    def __init__(self, paths: Paths) -> None:
        self._file = f"{paths.data}/setup.json"
        self._entries: set[tuple[Any, ...]] = set()
        with contextlib.suppress(OSError, ValueError, TypeError), open(self._file, "rb") as file:
            self._entries = set(map(tuple, json.load(file)))

    def within(self, path: str) -> set[tuple[Any, ...]]:
        """The empty tuple stands for the file or folder itself."""
        return {entry[1:] for entry in self._entries if entry[:1] == (path,)}

    def replace(self, path: str, keys: set[tuple[Any, ...]]) -> None:
        others = {entry for entry in self._entries if entry[:1] != (path,)}
        self._entries = others | {(path, *each) for each in keys}
        make_private(folder := os.path.dirname(self._file))
        with locked(folder), replacing(self._file) as file:
            file.write(json.dumps(sorted(self._entries, key=str)).encode())

    def make_folder(self, folder: str) -> None:
        if not os.path.isdir(folder):
            self.make_folder(os.path.dirname(folder))
            os.mkdir(folder, 0o700)
            self.replace(folder, {()})

    def remove_folder(self, folder: str) -> None:
        """If it is ours and empty, and so on upwards."""
        with contextlib.suppress(OSError):
            while self.within(folder):
                os.rmdir(folder)
                self.replace(folder, set())
                folder = os.path.dirname(folder)


def registered_programs(part: SettingsPart) -> list[str]:
    with _explained(part):
        return part.programs(Document(part.file, UserFile(part.file).text, set()))


def turned_off_by(part: SettingsPart) -> str:
    """The setting that keeps the part from running, if there is one."""
    if not (isinstance(part, Hooks) and part.off_switch):
        return ""
    keys, value = part.off_switch
    with _explained(part):
        is_off = Document(part.file, UserFile(part.file).text, set()).get(keys) is value
    return f"{'.'.join(map(str, keys))} in {part.file}" if is_off else ""


def would_change(part: SettingsPart, launcher: Launcher | None) -> bool:
    """With no launcher the part is to be removed, here and in `change`."""
    with _explained(part):
        file = UserFile(part.file)
        if is_changed := _edited(part, launcher, file, set()).text != file.text:
            file.check_writable()
        return is_changed


def change(part: SettingsPart, launcher: Launcher | None, created: Created) -> None:
    """The file is read again, since its assistant may have written to it while the user was asked."""
    with _explained(part):
        created.make_folder(folder := os.path.dirname(os.path.realpath(part.file)))
        with locked(folder):
            file = UserFile(part.file)
            document = _edited(part, launcher, file, created.within(part.file))
            if not file.exists:
                document.created.add(())
            is_ours = () in document.created or isinstance(part, Plugin)
            if is_ours and document.text.strip() in ("", "{}"):
                remove(file.path)
                document.created.clear()
            else:
                file.save(document.text)
        if not launcher:
            document.created = {keys for keys in document.created if document.get(keys) is not None}
        created.replace(part.file, document.created)
        created.remove_folder(folder)


def _edited(
    part: SettingsPart, launcher: Launcher | None, file: UserFile, created: set[tuple[Any, ...]]
) -> Document:
    document = Document(part.file, file.text, created)
    if launcher:
        part.add(document, launcher)
    else:
        part.remove(document)
    return document


@contextlib.contextmanager
def _explained(part: SettingsPart) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise RepoMasterError(f"{part.file} was left alone: it is not UTF-8 text.") from None
    except (OSError, ValueError, TOMLKitError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise RepoMasterError(f"{part.file} was left alone. {cause}.") from None
