"""This machine's part in a shared history: its key and id, its own segments, and what it knows to be out there.

Every method blocks.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from repomaster.daemon.sync.sealing import MAX_FILE_BYTES, MAX_UNPACKED_BYTES, Key, SegmentName, parse_name
from repomaster.daemon.sync.segment import Item, Segment, decode, encode
from repomaster.shared.disk import remove, replacing
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.ids import derived_id
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.projects import first_line

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS items(key TEXT PRIMARY KEY, version INTEGER, origin TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS facts(kind TEXT, key TEXT, value TEXT, PRIMARY KEY (kind, key)) WITHOUT ROWID;
"""
# The kinds of fact, by what their keys are.
WRITTEN = "written"  # every file that this machine ever wrote, with how the place last listed it
APPLIED = "applied"  # others' files that were merged
MACHINES = "machines"  # with the `Machine` that its latest file tells of
SENT_MARKS, APPLIED_MARKS = "sent marks", "applied marks"
SCANNED = "scanned"  # conversations, with how far each has been sent
HOMES = "homes"  # sessions, with their `Home`
NOTES = "notes"


class TooLarge(RepoMasterError):
    pass


class Membership(NamedTuple):
    place: str
    key: str
    env: dict[str, str]  # where rclone and its configuration are
    machine: str = ""
    folder_id: str = ""  # differs in a copy of the data folder


class Machine(NamedTuple):
    name: str = ""
    number: int = 0  # of its latest file
    files: Sequence[str] = ()  # that it had then
    erasures: Sequence[str] = ()  # the marks that it has carried out, in its own files too


def membership_file(paths: Paths) -> str:
    return f"{paths.data}/sync/membership.json"


def read_membership(paths: Paths) -> Membership | None:
    try:
        return Membership(**json.loads(Path(membership_file(paths)).read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise RepoMasterError(f"{membership_file(paths)} is damaged; delete it and join again.") from None


class Ledger:
    def __init__(self, paths: Paths, membership: Membership, *, anew: bool = False) -> None:
        """`anew`, or in a copy of the data folder, it becomes a new machine that has sent nothing."""
        folder = os.path.dirname(membership_file(paths))
        make_private(folder)
        folder_id = derived_id(first_line("/etc/machine-id"), str(os.stat(folder).st_ino))
        if anew or membership.folder_id != folder_id or not os.path.isdir(f"{folder}/{membership.machine}"):
            membership = membership._replace(machine=os.urandom(6).hex(), folder_id=folder_id)
            make_private(f"{folder}/{membership.machine}")
        if membership != read_membership(paths):
            with replacing(membership_file(paths)) as file:
                file.write(json.dumps(membership._asdict()).encode())
        for entry in os.scandir(folder):
            if entry.is_dir() and entry.name != membership.machine:
                shutil.rmtree(entry)
        self.membership, self.key, self.machine = membership, Key(membership.key), membership.machine
        self._folder = Path(folder, self.machine)
        for draft in self._folder.glob(".*.tmp"):
            draft.unlink()
        self._facts: dict[str, dict[str, Any]] = {}
        self._lock = threading.Lock()  # `forget` works beside a round
        self._db = sqlite3.connect(self._folder / "ledger.sqlite", check_same_thread=False)
        with self._transaction():
            self._db.executescript(_SCHEMA)
            for kind, key, value in self._db.execute("SELECT * FROM facts"):
                self.facts(kind)[key] = json.loads(value)

    def close(self) -> None:
        self._db.close()

    def facts(self, kind: str) -> dict[str, Any]:
        return self._facts.setdefault(kind, {})

    def note(self, kind: str, values: dict[str, Any]) -> None:
        if values:
            with self._transaction():
                rows = ((kind, key, json.dumps(value)) for key, value in values.items())
                self._db.executemany("REPLACE INTO facts VALUES (?, ?, ?)", rows)
            self.facts(kind).update(values)

    def forget(self, kind: str) -> None:
        with self._transaction():
            self._db.execute("DELETE FROM facts WHERE kind = ?", (kind,))
        self.facts(kind).clear()

    def versions(self, keys: Iterable[str]) -> dict[str, int]:
        """The highest that is known to be in some machine's files."""
        query = "SELECT key, version FROM items WHERE key IN (SELECT value FROM json_each(?))"
        with self._transaction():
            return dict(self._db.execute(query, (json.dumps(list(keys)),)))

    def unknown(self, segment: Segment) -> Segment:
        known = self.versions(key for key, _ in segment.items())
        return segment.only(lambda item: item[1] > known.get(item[0], -1)) if known else segment

    def learn(self, items: Iterable[Item], origin: str) -> None:
        with self._transaction():
            self._db.executemany(
                "INSERT INTO items VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET version = ?2, origin = ?3 "
                "WHERE ?2 > version",
                ((key, version, origin) for key, version in items),
            )

    def unlearn(self, keys: Iterable[str] = (), origins: Iterable[str] = ()) -> None:
        """So that they are sent again, if this machine has them."""
        with self._transaction():
            self._db.executemany("DELETE FROM items WHERE key = ?", zip(keys))
            self._db.executemany("DELETE FROM items WHERE origin = ?", zip(origins))

    def own_files(self) -> dict[SegmentName, int]:
        """With their sizes. The place is made to match these."""
        with self._lock:
            found = ((parse_name(entry.name), entry) for entry in os.scandir(self._folder))
            return dict(sorted((name, entry.stat().st_size) for name, entry in found if name))

    def sealed(self, name: SegmentName) -> bytes:
        return (self._folder / str(name)).read_bytes()

    def read(self, name: SegmentName, user_id: str) -> Segment:
        return decode(self.key.open(name, self.sealed(name)), user_id)

    def write(self, segment: Segment, replaced: Sequence[SegmentName] = ()) -> None:
        others = [str(name) for name in self.own_files() if name not in replaced]
        name = SegmentName(self.key.history, self.machine, len(self.facts(WRITTEN)) + 1, os.urandom(4).hex())
        data = encode(replace(segment, machine_name=os.uname().nodename, others=others))
        if len(data) >= MAX_UNPACKED_BYTES or len(sealed := self.key.seal(name, data)) > MAX_FILE_BYTES:
            raise TooLarge(f"it is larger than a segment can be ({MAX_FILE_BYTES >> 20} MiB)")
        self.note(WRITTEN, {str(name): None})
        with replacing(self._folder / str(name)) as file:
            file.write(sealed)
        with self._lock:
            for old in replaced:
                remove(self._folder / str(old))

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._lock, self._db:
                yield
        except sqlite3.Error as error:
            advice = "if it is damaged, delete that folder, and this becomes a new machine"
            raise RepoMasterError(f"Cannot use the ledger in {self._folder} ({error}); {advice}.") from None
