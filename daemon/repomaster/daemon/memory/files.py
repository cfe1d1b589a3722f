"""The conversations' files as the index sees them: which there are, and whether one has changed."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, overload

from repomaster.shared.messages import Message
from repomaster.shared.naming import Address, file_name, stored_addresses

_REMEMBERED_STAMPS = 16


class Stamp(NamedTuple):
    inode: int
    changed: int
    modified: int
    size: int


class Snapshot(Sequence[Message]):
    """A conversation's messages at one moment.

    It is the first so many of a list that only grows, so that a turn need not copy a long history.
    """

    def __init__(self, growing: list[Message] | None = None, stamps: tuple[Stamp, ...] = ()) -> None:
        """The file's stamp comes last. Before it are earlier ones, since which it has only grown."""
        self._growing, self._numbers = growing or [], range(len(growing or ()))
        self.stamps = stamps

    @property
    def stamp(self) -> Stamp | None:
        """None when the file does not hold just these messages."""
        return self.stamps[-1] if self.stamps else None

    def followed_by(self, messages: list[Message], stamp: Stamp | None) -> "Snapshot":
        """Call it on the latest one only."""
        # A file that is read anew gives new objects, so the last message's identity shows an append.
        if not (stamp and 0 < len(self) <= len(messages) and messages[len(self) - 1] is self[-1]):
            return Snapshot(list(messages), (stamp,) if stamp else ())
        if stamp == self.stamp:
            return self
        self._growing += messages[len(self) :]
        return Snapshot(self._growing, (*self.stamps[:1], *self.stamps[1:][-_REMEMBERED_STAMPS:], stamp))

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Message]:
        return itertools.islice(self._growing, len(self))

    @overload
    def __getitem__(self, at: int) -> Message: ...
    @overload
    def __getitem__(self, at: slice) -> list[Message]: ...
    def __getitem__(self, at: int | slice) -> Message | list[Message]:
        if isinstance(at, slice):
            return list(map(self._growing.__getitem__, self._numbers[at]))
        return self._growing[self._numbers[at]]


def path_of(folder: str, address: Address) -> str:
    return f"{folder}/{address.name or '.'}/{file_name(address.user_id, address.mode)}"


def stamp_of(path: str | os.PathLike[str]) -> Stamp | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return Stamp(info.st_ino, info.st_ctime_ns, info.st_mtime_ns, info.st_size)


def all_stamps(folder: str) -> dict[Address, Stamp]:
    return _stamps(folder, stored_addresses(folder))


def stamps_in_new_folders(folder: str, known: set[str]) -> dict[Address, Stamp]:
    """Far quicker than a look into each of thousands."""
    try:
        names = [name for name in set(os.listdir(folder)) - known if name.isprintable() and name[0] != "."]
    except OSError:
        return {}
    inside = ((name, address) for name in names for address in stored_addresses(f"{folder}/{name}"))
    return _stamps(folder, (address._replace(name=name) for name, address in inside if not address.name))


def _stamps(folder: str, addresses: Iterable[Address]) -> dict[Address, Stamp]:
    return {address: stamp for address in addresses if (stamp := stamp_of(path_of(folder, address)))}
