"""The index of keywords and vectors, which follows the catalog. It groups its entries by session."""

import functools
import itertools
import json
import sqlite3
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from repomaster.daemon.memory.batching import batches, slices
from repomaster.daemon.memory.tables import Listing, Tables
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.recall.columns import largest
from repomaster.shared.recall.entries import ENTRY_CHARS, Entry, entries_of, text_hash
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.terms import AMONG

# A step takes about 15 ms, which is how long a question may have to wait for background work.
_COMPARED_CHARS = 10 * ENTRY_CHARS
_ROWS_A_STEP = 4000
_REMOVED_A_STEP = 100
_MERGED_PAGES = 100
_PAGE = 64  # messages


class PassageIndex:
    """Only the cache's thread makes one, or calls its methods."""

    def __init__(self, tables: Tables) -> None:
        self.tables, self.db = tables, tables.db
        try:
            self.index = Index(self.db)
        except (ValueError, TypeError, IndexError) as error:  # SQLite keeps no checksums
            raise sqlite3.DatabaseError("a value is of the wrong kind") from error
        self.db.execute("CREATE TABLE IF NOT EXISTS vectors(hash INTEGER PRIMARY KEY, vector)")
        tables.has_index = True
        self._runs: dict[int, tuple[int, Iterator[None]]] = {}  # each with the rewrites that it knows of
        self._compacted = self.index.columns.passages
        self._vectors_read = 1  # the passages before this one have been given their stored vectors

    def step(self, address: Address) -> None:
        """Index a little more of a conversation, unless that is in the middle of being catalogued."""
        listing = self.tables.listings.get(address)
        if not listing or listing.is_indexed or listing.stamp is None:
            return
        rewrites, run = self._runs.pop(listing.key, (0, None))
        if run is None or rewrites != self.tables.rewrites[listing.key]:
            run = self._follow(listing)
        if next(run, True) is None:
            self._runs[listing.key] = self.tables.rewrites[listing.key], run
        self.tables.drop_if_gone(address)

    @property
    def needs_compacting(self) -> bool:
        return self.index.columns.passages - self._compacted > max(_ROWS_A_STEP, self._compacted // 4)

    def compact_some(self) -> None:
        """Merge some of the keyword table's segments, as each of them slows every search."""
        before = self.db.total_changes
        self.db.execute("INSERT INTO words(words, rank) VALUES ('merge', ?)", (-_MERGED_PAGES,))
        if self.db.total_changes - before < 2:  # FTS5's sign that nothing was left to merge
            self._compacted = self.index.columns.passages

    def purge(self) -> None:
        """The words and the vectors of removed passages stay until this."""
        self.db.execute("DELETE FROM vectors WHERE hash NOT IN (SELECT hash FROM passages)")
        self.db.execute("INSERT INTO words(words) VALUES ('optimize')")

    @property
    def has_unread_vectors(self) -> bool:
        return self._vectors_read < self.index.columns.passages

    def read_vectors(self) -> None:
        """Give some more passages their stored vectors."""
        stop = min(self._vectors_read + _ROWS_A_STEP, self.index.columns.passages)
        self._attach("BETWEEN ? AND ?", self._vectors_read, stop - 1)
        self._vectors_read = stop

    def unembedded(self, limit: int, only: Address | None = None) -> tuple[dict[int, str], int]:
        """The texts of the newest passages that have no vector, and how many such passages there are."""
        columns = self.index.columns
        ids = np.flatnonzero(~self.index.vectors.present(columns.passages))
        owners = columns.conversation[columns.entry_of[ids]]
        ids = ids[(owners > 0) & (np.isin(owners, self._keys(only)) if only else True)]
        order = columns.moment[columns.entry_of[ids]] + ids / columns.passages
        newest = ids[largest(order, limit)]
        self._attach(AMONG, json.dumps(newest.tolist()))  # the same text may have been embedded meanwhile
        newest = newest[~self.index.vectors.present(columns.passages)[newest]]
        return {id: each.text for id, each in self.index.passages(newest.tolist()).items()}, len(ids)

    def add_vectors(self, ids: list[int], vectors: dict[str, bytes]) -> None:
        """`vectors` are by text. That of a passage which was erased meanwhile is not kept."""
        held = set(self.index.hashes(ids).values())
        hashed = ((text_hash(text), vector) for text, vector in vectors.items())
        self.db.executemany("REPLACE INTO vectors VALUES (?, ?)", [row for row in hashed if row[0] in held])
        self._attach(AMONG, json.dumps(ids))

    def _keys(self, address: Address) -> list[int]:
        return [session.key for session in self.tables.in_conversation.get(address, {}).values()]

    def _attach(self, condition: str, *values: object) -> None:
        query = f"SELECT id, vector FROM passages CROSS JOIN vectors USING (hash) WHERE id {condition}"
        if found := dict(self.db.execute(query, values)):
            self.index.vectors.put(np.array(list(found)), list(found.values()))

    def _follow(self, listing: Listing) -> Generator[None, None, None]:
        """Up to the messages that the listing has now."""
        tables, address, messages = self.tables, listing.address, _Catalogued(self.tables, listing)
        sessions = dict(tables.in_conversation.get(address, {}))
        entries = entries_of(messages, range(listing.indexed, listing.messages))
        missing: Iterable[tuple[int, Entry]] = (
            (sessions[messages[e.number]["session"]].key, e) for e in entries
        )
        # A run that was abandoned may have left the first parts of a huge message.
        groups = {*listing.outdated, *(each.key for each in sessions.values() if each.stop > listing.indexed)}
        held = [
            id for key in groups for id in self.index.columns.in_conversation(key, listing.indexed).tolist()
        ]
        if held:
            missing = yield from self._reconcile(held, missing)
        tables.save(tables.listings[address]._replace(outdated=()))
        for number, batch in enumerate(batches(missing, ENTRY_CHARS, _length)):
            if number:
                tables.save(tables.listings[address]._replace(indexed=batch[0][1].number))
                yield
            for key, pairs in itertools.groupby(batch, lambda pair: pair[0]):
                self.index.add(key, [entry for _, entry in pairs])
        now = tables.listings[address]
        tables.save(now._replace(indexed=listing.messages, backlog=now.backlog - listing.backlog))

    def _reconcile(
        self, ids: list[int], wanted: Iterable[tuple[int, Entry]]
    ) -> Generator[None, None, list[tuple[int, Entry]]]:
        """Remove those of the entries that are not wanted, renumber the others, and return the new ones."""
        columns = self.index.columns
        held: dict[tuple[int, int], deque[int]] = defaultdict(deque)
        for some in slices(ids, _ROWS_A_STEP):
            digests = self.index.digests(some)
            for id in some:
                held[columns.conversation.item(id), digests[id]].append(id)
            yield
        missing, moved = [], {}
        for batch in batches(wanted, _COMPARED_CHARS, _length):
            for key, entry in batch:
                if not (same := held.get((key, entry.digest))):
                    missing.append((key, entry))
                elif columns.number[id := same.popleft()] != entry.number:
                    moved[id] = entry.number
            yield
        for some in slices([id for left in held.values() for id in left], _REMOVED_A_STEP):
            self.index.remove(some)
            self.tables.note_deleted_rows()
            yield
        for some in slices(list(moved), _ROWS_A_STEP):
            self.index.renumber({id: moved[id] for id in some})
            yield
        return missing


class _Catalogued(Sequence[Message]):
    """A conversation's messages, read a page at a time."""

    def __init__(self, tables: Tables, listing: Listing) -> None:
        self._numbers = range(listing.messages)
        self._page = functools.lru_cache(4)(lambda at: tables.messages(listing.key, at, at + _PAGE))

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[number] for number in self._numbers[at]]
        number = self._numbers[at]
        return self._page(number - number % _PAGE)[number % _PAGE]


def _length(pair: tuple[int, Entry]) -> int:
    return len(pair[1].text)
