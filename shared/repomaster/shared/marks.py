"""The permanent record of what was erased, forgotten or made private. It holds ids, and no words.

A mark never changes, and is taken back only by another that names it. Two machines' marks therefore merge by
union, and a mark that one of them had not seen stays in force: erased and private win.
"""

import errno
import functools
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from repomaster.shared.ids import derived_id, new_id
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths
from repomaster.shared.store import Store

# The kinds of mark, and what their keys are.
ERASED = "erased"  # `erasure_keys` of messages, in the session that the mark is `about`
FORGOTTEN = "forgotten"  # fingerprints of texts
PRIVATE = "private"  # `conversation_key`s, `session_key`s and `project_key`s
PROJECT = "project"  # hashes of the first commit and origin of the project that it is `about`
RETIRED = "retired"  # ids of machines that no longer take part in sync
UNDONE = "undone"  # keys of the mark that it is `about`, which no longer count
ERASURES = (ERASED, FORGOTTEN)


class Mark(NamedTuple):
    id: str
    kind: str
    keys: tuple[str, ...]
    about: str = ""

    @staticmethod
    def new(kind: str, keys: Iterable[str], about: str = "") -> "Mark":
        return Mark(new_id(), kind, tuple(keys), about)


def erasure_key(message: Message) -> str:
    """A copy is one message in whichever session repeats it. A fork of ours is a conversation apart."""
    return message["id"] if "source" in message else derived_id(message["session"], message["id"])


def steps_key(message: Message) -> str:
    return derived_id("steps", message["session"], message.get("turn", ""))


def erasure_keys(messages: Iterable[Message]) -> list[str]:
    """A turn's steps go with its question or with any of its answers."""
    both = ([erasure_key(each), *([steps_key(each)] if "turn" in each else [])] for each in messages)
    return list(dict.fromkeys(key for keys in both for key in keys))


def conversation_key(address: Address) -> str:
    return f"conversation:{derived_id(address.mode, address.name)}"


def session_key(session: str) -> str:
    return f"session:{derived_id(session)}"


def project_key(project: str) -> str:
    return f"project:{project}"


@dataclass(frozen=True, eq=False)
class Privacy:
    """What is private at one moment. It stays the same object until a mark changes that."""

    keys: Set[str] = frozenset()
    projects: Set[str] = frozenset()  # under each of their ids

    def covers(self, address: Address, session: str = "", project: str = "") -> bool:
        return bool(self.keys) and (
            project in self.projects or conversation_key(address) in self.keys or self.covers_session(session)
        )

    def covers_session(self, session: str) -> bool:
        return session_key(session) in self.keys

    def covers_project(self, project: str) -> bool:
        return project in self.projects


class Marks:
    """Every method first reads what another process has added, for one stat. Any may raise OSError."""

    def __init__(self, paths: Paths) -> None:
        self._store = Store(Path(paths.marks), lambda _: None)
        self._lock = threading.RLock()
        self._records: list[Message] = []
        self._privacy: Privacy | None = None
        self._reset()

    def all(self) -> list[Mark]:
        """In the order in which they came here."""
        with self._lock:
            self._refresh()
            return list(self._marks.values())

    def in_force(self, kind: str) -> Mapping[str, tuple[Mark, ...]]:
        """By key. It is a live view, so copy it before going through it."""
        with self._lock:
            self._refresh()
            return self._in_force[kind]

    def add(self, kind: str, keys: Iterable[str], about: str = "") -> None:
        if unique := tuple(dict.fromkeys(keys)):
            self.merge([Mark.new(kind, unique, about)])

    def undo(self, kind: str, keys: Iterable[str]) -> None:
        in_force, by_mark = self.in_force(kind), defaultdict(list)
        for key in keys:
            for mark in in_force.get(key, ()):
                by_mark[mark.id].append(key)
        self.merge(Mark.new(UNDONE, undone, id) for id, undone in by_mark.items())

    def merge(self, marks: Iterable[Mark]) -> list[Mark]:
        """Returns those that were new, once they are on disk."""
        with self._lock:
            self._refresh(tolerant=True)
            new = list({mark.id: mark for mark in marks if mark.id not in self._marks}.values())
            if new:
                records = [*self._records, *map(_to_record, new)]
                self._store.save(records)
                self._records = records
                self._take_in()
            return new

    def restores_any(self, marks: Iterable[Mark]) -> bool:
        """Whether one of them takes back an erasure."""
        undone = (self._marks.get(mark.about) for mark in marks if mark.kind == UNDONE)
        return any(mark and mark.kind == ERASED for mark in undone)

    def was_undone(self, key: str) -> bool:
        with self._lock:
            return any(key in keys for keys in self._undone.values())

    def privacy(self) -> Privacy:
        with self._lock:
            self._refresh()
            if self._privacy is None:
                keys, prefix = frozenset(self._in_force[PRIVATE]), project_key("")
                named = {key.removeprefix(prefix) for key in keys if key.startswith(prefix)}
                same = {self._projects.get(project, project) for project in named}
                aliases = {project for project, one in self._projects.items() if one in same}
                self._privacy = Privacy(keys, frozenset(named | aliases))
            return self._privacy

    def same_project(self, project: str) -> str:
        """The one id that stands for all that a project has had, on any machine."""
        return self.project_aliases().get(project, project)

    def project_aliases(self) -> Mapping[str, str]:
        """`same_project` for many. It stays the same object until a mark changes it."""
        with self._lock:
            self._refresh(tolerant=True)
            return self._projects

    def _reset(self) -> None:
        self._marks: dict[str, Mark] = {}
        self._in_force: dict[str, dict[str, tuple[Mark, ...]]] = defaultdict(dict)
        self._undone: dict[str, set[str]] = defaultdict(set)  # by mark, which may be still to come
        self._projects: dict[str, str] = {}
        self._privacy = None
        self._taken: list[Message] = []

    def _refresh(self, tolerant: bool = False) -> None:
        if not self._store.is_current():
            self._store.refresh(self._records)
            self._take_in()
            if self._store.is_damaged and not tolerant:  # what cannot be read may have been private
                raise OSError(errno.EIO, "It is damaged, or still being copied", str(self._store.path))

    def _take_in(self) -> None:
        count = len(self._taken)
        if count and (len(self._records) < count or self._records[count - 1] is not self._taken[-1]):
            self._reset()  # the file was replaced
        for record in self._records[len(self._taken) :]:
            self._taken.append(record)
            if (mark := _from_record(record)).id not in self._marks:
                self._marks[mark.id] = mark
                self._apply(mark)

    def _apply(self, mark: Mark) -> None:
        changed = self._marks.get(mark.about, mark) if mark.kind == UNDONE else mark
        in_force = self._in_force[changed.kind]
        if mark.kind == UNDONE:
            self._undone[mark.about].update(mark.keys)
            for key in mark.keys:
                if rest := tuple(each for each in in_force.pop(key, ()) if each is not changed):
                    in_force[key] = rest
        else:
            alone, undone = (mark,), self._undone.get(mark.id, ())
            in_force |= {key: in_force.get(key, ()) + alone for key in mark.keys if key not in undone}
        if changed.kind == PROJECT:
            ids = {each.about for key in mark.keys for each in in_force.get(key, ())}
            joined = {self._projects.get(id, id) for id in ids}
            ids |= {id for id, one in self._projects.items() if one in joined}
            self._projects = self._projects | dict.fromkeys(ids, min(ids, default=""))
        if changed.kind in (PRIVATE, PROJECT):
            self._privacy = None


@functools.cache
def marks_of(paths: Paths) -> Marks:
    """One for each process, as they can be many."""
    return Marks(paths)


def _to_record(mark: Mark) -> Message:
    """The store keeps messages, so a mark borrows their fields."""
    return {"role": mark.kind, "content": "\n".join(mark.keys), "id": mark.id, "parent": mark.about}


def _from_record(record: Message) -> Mark:
    keys = tuple(record["content"].split("\n"))
    return Mark(record.get("id", ""), record["role"], keys, record.get("parent", ""))
