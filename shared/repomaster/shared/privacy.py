"""Which conversations stay out of every other's recall. Each has an empty file in a folder of marks."""

import os

from repomaster.shared.disk import locked, remove, replacing
from repomaster.shared.naming import SUFFIX, Address, stored_addresses
from repomaster.shared.paths import Paths, make_private

_MARK_SUFFIX = ".private"


def is_private(paths: Paths, address: Address) -> bool:
    try:
        os.stat(_mark(paths, address))
    except FileNotFoundError:  # any other error must not pass for "no"
        return False
    return True


def private_addresses(paths: Paths) -> set[Address]:
    """Cheap enough for every question. Raises OSError when the marks cannot be read."""
    return set(stored_addresses(paths.private_marks, unreadable=_raise, suffix=_MARK_SUFFIX))


def set_private(paths: Paths, address: Address, private: bool) -> None:
    mark = _mark(paths, address)
    folder = os.path.dirname(mark)
    if not private and not is_private(paths, address):
        return
    make_private(paths.private_marks)
    with locked(paths.private_marks):
        if private:
            make_private(folder)
            with replacing(mark):
                return
        remove(mark)
        if address.name and not os.listdir(folder):
            os.rmdir(folder)


def _mark(paths: Paths, address: Address) -> str:
    return os.path.join(paths.private_marks, address.relative_path.removesuffix(SUFFIX) + _MARK_SUFFIX)


def _raise(error: OSError) -> None:
    raise error
