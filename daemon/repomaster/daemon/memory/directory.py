"""The index's table of conversations, and the part of the index that an audience may see."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from repomaster.daemon.memory.audience import LOCAL_PROVIDERS, Audience
from repomaster.daemon.memory.files import Stamp
from repomaster.shared.messages import MODES, Message
from repomaster.shared.naming import COPIED_PREFIX, Address, source_of
from repomaster.shared.projects import project_label
from repomaster.shared.recall.columns import Array, Columns, grown
from repomaster.shared.recall.index import project_code
from repomaster.shared.recall.query import Scope

# In log odds: what comes first among equals.
_OWN_BONUS, _SAME_NAME_BONUS, _NAMED_BONUS = 0.8, 0.4, 1.5
_HASH_SUFFIX = re.compile(r"-[0-9a-f]{6,}$")


class Row(NamedTuple):
    """Every entry of the conversation is true of the file with this stamp."""

    id: int
    address: Address
    stamp: Stamp | None = None
    indexed: int = 0  # the messages before this one have their entries
    total: int = 0
    used_local: bool = False
    used_remote: bool = False
    project: str = ""  # the latest that a message names

    @property
    def is_complete(self) -> bool:
        return self.indexed == self.total

    def having(self, messages: Iterable[Message]) -> "Row":
        """With what these further messages say of models and projects."""
        models, project = set(), self.project
        for message in messages:
            models.add(message.get("model"))
            project = message.get("project", project)
        local = {model.partition(":")[0] in LOCAL_PROVIDERS for model in models if model}
        return self._replace(
            used_local=self.used_local or True in local,
            used_remote=self.used_remote or False in local,
            project=project,
        )


class Directory:
    """`rows` may be read from any thread."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.rows: dict[Address, Row] = {}
        self.by_id: dict[int, Row] = {}
        self._next_id = 1
        self._user: Array = np.zeros(1, np.int64)
        self._project: Array = np.zeros(1, np.int64)
        self._local_only: Array = np.zeros(1, bool)
        self._called: dict[str, set[int]] = defaultdict(set)
        db.execute("CREATE TABLE IF NOT EXISTS conversations(id INTEGER PRIMARY KEY, row)")
        for (text,) in db.execute("SELECT row FROM conversations"):
            id, address, stamp, *rest = json.loads(text)
            self._hold(Row(id, Address(*address), Stamp(*stamp) if stamp else None, *rest))

    def row(self, address: Address) -> Row:
        return self.rows.get(address) or self.save(Row(self._next_id, address))

    def save(self, row: Row) -> Row:
        self._db.execute("REPLACE INTO conversations VALUES (?, ?)", (row.id, json.dumps(row)))
        self._hold(row)
        return row

    def remove(self, address: Address) -> None:
        row = self.rows.pop(address)
        self._db.execute("DELETE FROM conversations WHERE id = ?", (row.id,))
        del self.by_id[row.id]
        self._user[row.id] = 0
        for name in _spoken_names(row):
            self._called[name].discard(row.id)

    def scope(
        self, columns: Columns, audience: Audience, outdated: Iterable[Address], terms: Iterable[str] = ()
    ) -> Scope:
        """A conversation that the question names, among its `terms`, is favoured."""
        own = audience.own
        own_id = self._ids([own] if own else [])
        same_name = self._ids(own._replace(mode=mode) for mode in MODES) if own else []
        visible = self._user == project_code(audience.user_id)
        if not audience.sees_local:
            visible &= ~self._local_only
        visible[self._ids(audience.private)] = False
        visible[own_id] = True
        visible[[0, *self._ids(outdated)]] = False

        whole = np.full(len(visible), audience.reach == "all")
        whole[own_id if audience.reach == "conversation" else same_name] = True
        conversation, project = columns.conversation[: columns.entries], project_code(audience.project)
        allowed = (visible & whole).take(conversation)
        if audience.reach == "project" and project:
            # A message from the first release names no project, but a later one of its conversation may.
            said = columns.project[: columns.entries]
            allowed |= visible[conversation] & (np.where(said, said, self._project[conversation]) == project)

        favoured = dict.fromkeys(same_name, _SAME_NAME_BONUS) | dict.fromkeys(own_id, _OWN_BONUS)
        favoured |= {id: _NAMED_BONUS for term in terms for id in self._called.get(term, ())}
        return Scope(allowed, favoured, project)

    def _ids(self, addresses: Iterable[Address]) -> list[int]:
        return [self.rows[address].id for address in addresses if address in self.rows]

    def _hold(self, row: Row) -> None:
        self.rows[row.address] = self.by_id[row.id] = row
        self._next_id = max(self._next_id, row.id + 1)
        self._user, self._project, self._local_only = (
            grown(column, self._next_id) for column in (self._user, self._project, self._local_only)
        )
        self._user[row.id], self._project[row.id] = map(project_code, (row.address.user_id, row.project))
        self._local_only[row.id] = row.used_local and not row.used_remote
        for name in _spoken_names(row):
            self._called[name].add(row.id)


def _spoken_names(row: Row) -> set[str]:
    """What a question would call the conversation: `ledger` for `@codex-ledger-3f2a9c1e`."""
    name, source = row.address.name, source_of(row.address.name)
    short = _HASH_SUFFIX.sub("", name.removeprefix(f"{COPIED_PREFIX}{source}-"))
    return {short.lower(), project_label(row.project).lower()} - {""}
