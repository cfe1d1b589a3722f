"""The catalog's tables: conversations, sessions, messages by id, their text for literal search, summaries."""

import itertools
import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from repomaster.daemon.memory.audience import Session
from repomaster.daemon.memory.batching import batches
from repomaster.daemon.memory.files import NO_FILE, Snapshot, Stamp
from repomaster.shared.ids import identified
from repomaster.shared.messages import Message, starts_turn, well_formed
from repomaster.shared.naming import Address
from repomaster.shared.phrase import Phrase, fold
from repomaster.shared.recall.entries import from_bytes, to_bytes
from repomaster.shared.recall.terms import AMONG
from repomaster.shared.work import edits_of, encode_edits

Numbered = list[tuple[int, Message]]

# A place is a conversation's key in the upper 32 bits, and a message's number in the lower.
# A block of `folded` has a line for each message from its place on.
_SCHEMA = """
    PRAGMA page_size = 8192;
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 8000000;
    CREATE TABLE IF NOT EXISTS conversations(key INTEGER PRIMARY KEY, row);
    CREATE TABLE IF NOT EXISTS sessions(key INTEGER PRIMARY KEY, row);
    CREATE TABLE IF NOT EXISTS messages(place INTEGER PRIMARY KEY, id, session, json);
    CREATE INDEX IF NOT EXISTS ids ON messages(id);
    CREATE TABLE IF NOT EXISTS folded(place INTEGER PRIMARY KEY, lines);
    CREATE TABLE IF NOT EXISTS edits(place INTEGER PRIMARY KEY, edits);
    CREATE TABLE IF NOT EXISTS summaries(conversation, session, stop, text, last, PRIMARY KEY(conversation, session));
"""
_NUMBERS = 2**32
# A step takes about 15 ms, which is how long a question may have to wait for background work.
_CHARS_A_STEP, _COMPARED_A_STEP = 200_000, 1000
_TURN_MESSAGES = 40  # on each side of one; a turn has more than two only where the user spoke up in it
_SMALL_BLOCK = 32_000  # bytes; later messages join such a block


class Listing(NamedTuple):
    """A conversation in the catalog."""

    key: int
    address: Address
    stamp: Stamp | None = NO_FILE  # the version that was catalogued; None in the middle of that
    messages: int = 0
    problem: str = ""  # why the file could not be read whole
    indexed: int = 0  # the keyword index is right about the messages before this one
    backlog: int = 0  # about how many characters it has yet to take
    outdated: tuple[int, ...] = ()  # keys of the sessions of which it may hold messages that are gone

    @property
    def is_indexed(self) -> bool:
        return self.indexed == self.messages and not self.outdated


class Summary(NamedTuple):
    stop: int = 0  # the first message that it does not cover
    text: str = ""


class Tables:
    """Only the cache's thread calls its methods, and commits. Any thread may look up a listing or a session."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        db.executescript(_SCHEMA)
        self.listings: dict[Address, Listing] = {}
        self.unindexed: set[Address] = set()
        self.rewrites: Counter[int] = Counter()  # by conversation, since the tables were opened
        self.sessions: dict[int, Session] = {}
        self.in_conversation: dict[Address, dict[str, Session]] = {}
        self.saves = 0  # of sessions
        self._saved_at: dict[int, int] = {}  # by key, the latest last
        self._with_id: dict[str, set[int]] = defaultdict(set)
        for (text,) in db.execute("SELECT row FROM conversations"):
            key, address, stamp, *rest, outdated = json.loads(text)
            self._hold(Listing._make([key, Address(*address), stamp and Stamp(*stamp), *rest, (*outdated,)]))
        for (text,) in db.execute("SELECT row FROM sessions"):
            id, address, *rest, files, projects, local, hosted = json.loads(text)
            self._hold_session(
                Session._make([id, Address(*address), *rest, (*files,), (*projects,), local, hosted])
            )
        keys = (key for each in self.listings.values() for key in (each.key, *each.outdated))
        self.last_key = max([0, *keys, *self.sessions])
        self.has_index = bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'vectors'").fetchone())

    def follow(self, address: Address, snapshot: Snapshot, problem: str) -> Iterator[int]:
        """Catalog a conversation in short steps, each giving the number of messages done.

        It may be abandoned after any step. Messages before the first that has changed are left alone.
        """
        listing = self.listings.get(address) or self.save(Listing(self._new_key(), address))
        keys = {id: session.key for id, session in self.in_conversation.get(address, {}).items()}
        if listing.stamp in snapshot.stamps and not (problem or listing.problem):
            done = listing.messages
        else:
            done = yield from self._keep_unchanged(listing, snapshot, keys)
        before = self.message(listing.key, done - 1) if done else None
        rest = enumerate(identified(snapshot[done:], address, before), done)
        for batch in batches(rest, _CHARS_A_STEP, lambda pair: len(pair[1]["content"])):
            self._append(self.listings[address], batch, keys)
            if (done := done + len(batch)) < len(snapshot):
                yield done
        self.save(self.listings[address]._replace(stamp=snapshot.stamp, problem=problem))

    def save(self, listing: Listing) -> Listing:
        self.db.execute("REPLACE INTO conversations VALUES (?, ?)", (listing.key, json.dumps(listing)))
        self._hold(listing)
        return listing

    def drop_if_gone(self, address: Address) -> None:
        listing = self.listings.get(address)
        if listing and listing.stamp == NO_FILE and listing.is_indexed:
            self.db.execute("DELETE FROM conversations WHERE key = ?", (self.listings.pop(address).key,))
            self.in_conversation.pop(address, None)
            self.note_deleted_rows()

    def rename(self, old: Address, new: Address) -> None:
        """So that nothing is indexed again."""
        if old in self.listings and new not in self.listings:
            self.unindexed.discard(old)
            self.rewrites[self.listings[old].key] += 1
            self.save(self.listings.pop(old)._replace(address=new, stamp=None))
            self._save_sessions(
                each._replace(address=new) for each in self.in_conversation.pop(old, {}).values()
            )

    def with_id(self, id: str) -> list[Session]:
        return [self.sessions[key] for key in self._with_id.get(id, ()) if key in self.sessions]

    def saved_since(self, saves: int) -> Iterator[Session]:
        later = itertools.takewhile(lambda key: self._saved_at[key] > saves, reversed(self._saved_at))
        return map(self.sessions.__getitem__, later)

    def id_at(self, session: Session, number: int) -> str:
        place = self.listings[session.address].key * _NUMBERS + number
        return str(self.db.execute("SELECT id FROM messages WHERE place = ?", (place,)).fetchone()[0])

    def message(self, conversation: int, number: int) -> Message:
        return self.messages(conversation, number, number + 1)[0]

    def messages(self, conversation: int, start: int, stop: int) -> list[Message]:
        query = "SELECT json FROM messages WHERE place >= ? AND place < ?"
        rows = self.db.execute(query, (conversation * _NUMBERS + start, conversation * _NUMBERS + stop))
        return [json.loads(from_bytes(data)) for (data,) in rows]

    def in_sessions(self, sessions: Sequence[Session], start: int, count: int) -> Numbered:
        """Of one conversation, from message `start` on. With a negative count, back from there."""
        first = self.listings[sessions[0].address].key * _NUMBERS
        low, high = (start, max(each.stop for each in sessions)) if count > 0 else (0, start)
        query = f"""SELECT place, json FROM messages WHERE place BETWEEN ? AND ? AND session {AMONG}
            ORDER BY place {"" if count > 0 else "DESC"} LIMIT ?"""
        keys = json.dumps([each.key for each in sessions])
        rows = self.db.execute(query, (first + low, first + high, keys, abs(count)))
        return [(place - first, json.loads(from_bytes(data))) for place, data in rows]

    def turn(self, session: Session, number: int) -> Numbered:
        """The messages of the turn that this one is in, from its request on."""
        around = [*self._until_request(session, number, -1)][::-1]
        later = self._until_request(session, number + 1, 1)
        return around + [(at, message) for at, message in later if not starts_turn(message)]

    def places(self, ids: Iterable[str]) -> dict[str, list[tuple[Session, int]]]:
        """The sessions that hold each of the messages, and its number there. Unknown ids are left out."""
        found, wanted = defaultdict(list), {well_formed(id): id for id in ids}
        query = f"SELECT id, session, place FROM messages WHERE id {AMONG}"
        for id, session, place in self.db.execute(query, (json.dumps(list(wanted)),)):
            found[wanted.get(id, id)].append((self.sessions[session], place % _NUMBERS))
        return dict(found)

    def edits(self) -> Iterator[tuple[Session, int, dict[str, list[str]]]]:
        """Of every message that has any, with its number."""
        for session, place, edits in self.db.execute(
            "SELECT session, place, edits FROM edits JOIN messages USING (place)"
        ):
            yield (
                self.sessions[session],
                place % _NUMBERS,
                edits_of({"role": "", "content": "", "edits": from_bytes(edits)}),
            )

    def find(self, phrase: Phrase, listings: Sequence[Listing]) -> list[tuple[Address, int, Message]]:
        """The messages whose content or actions hold the phrase, with their numbers."""
        needle, addresses = to_bytes(phrase.folded), {each.key: each.address for each in listings}
        blocks = f"""SELECT place, lines FROM json_each(?)
            CROSS JOIN folded ON place >= value * {_NUMBERS} AND place < (value + 1) * {_NUMBERS}"""
        places = []
        for first, lines in self.db.execute(blocks, (json.dumps(list(addresses)),)):
            place, counted, at = first, 0, lines.find(needle)
            while at >= 0:
                places.append(place := place + lines.count(b"\n", counted, at))
                counted, at = at, lines.find(needle, lines.index(b"\n", at))
        rows = self.db.execute(f"SELECT place, json FROM messages WHERE place {AMONG}", (json.dumps(places),))
        return [(addresses[at // _NUMBERS], at % _NUMBERS, json.loads(from_bytes(data))) for at, data in rows]

    def summary(self, address: Address, session: str) -> Summary:
        query = "SELECT stop, text FROM summaries WHERE conversation = ? AND session = ?"
        key = self.listings[address].key if address in self.listings else 0
        return Summary(*self.db.execute(query, (key, to_bytes(session))).fetchone() or ())

    def set_summary(self, address: Address, session: str, summary: Summary, last: int) -> None:
        """It goes when the message with the number `last`, or any before it, changes."""
        row = (self.listings[address].key, to_bytes(session), *summary, last)
        self.db.execute("REPLACE INTO summaries VALUES (?, ?, ?, ?, ?)", row)

    def forget_summaries(self, phrase: Phrase) -> None:
        """A model may have put together what no message says."""
        for key, text in self.db.execute("SELECT rowid, text FROM summaries").fetchall():
            if phrase.found_in(text):
                self.db.execute("DELETE FROM summaries WHERE rowid = ?", (key,))
        self.note_deleted_rows()  # an earlier version of a summary may have had it

    @property
    def has_deleted_rows(self) -> bool:
        """Since the last `purge`."""
        return bool(self.db.execute("PRAGMA user_version").fetchone()[0])

    def note_deleted_rows(self) -> None:
        self.db.execute("PRAGMA user_version = 1")

    def purge(self) -> None:
        """Deleted text is overwritten at once, but stray copies of it stay until this."""
        if self.has_deleted_rows:
            self.db.executescript("VACUUM; PRAGMA user_version = 0")
        self.db.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    def _until_request(self, session: Session, start: int, direction: int) -> Iterator[tuple[int, Message]]:
        for _ in range(_TURN_MESSAGES):
            if not (found := self.in_sessions([session], start, direction)):
                return
            yield found[0]
            if starts_turn(found[0][1]):
                return
            start = found[0][0] + direction

    def _keep_unchanged(
        self, listing: Listing, snapshot: Snapshot, keys: dict[str, int]
    ) -> Generator[int, None, int]:
        """Take out the first message that differs and all after it. Returns how many are left."""
        address, kept, messages = listing.address, 0, identified(snapshot, listing.address)
        sessions: dict[str, Session] = {}
        while kept < listing.messages:
            stored = self.messages(listing.key, kept, kept + _COMPARED_A_STEP)
            same = [
                new
                for _, new in itertools.takewhile(
                    lambda pair: pair[0] == pair[1], zip(stored, messages, strict=False)
                )
            ]
            sessions |= self._sessions_with(sessions, address, list(enumerate(same, kept)), keys)
            if (kept := kept + len(same)) < listing.messages and len(same) < _COMPARED_A_STEP:
                self._truncate(self.listings[address], kept, sessions)
                break
            if kept < listing.messages:
                yield 0
        return kept

    def _truncate(self, listing: Listing, kept: int, sessions: dict[str, Session]) -> None:
        db, first, old = self.db, listing.key * _NUMBERS, self.in_conversation.pop(listing.address, {})
        for table in ("messages", "folded", "edits"):
            db.execute(
                f"DELETE FROM {table} WHERE place >= ? AND place < ?", (first + kept, first + _NUMBERS)
            )
        if kept:
            place, lines = self._last_block(listing.key)
            lines = b"".join(line + b"\n" for line in lines.split(b"\n")[: first + kept - place])
            db.execute("REPLACE INTO folded VALUES (?, ?)", (place, lines))
        db.execute("DELETE FROM summaries WHERE conversation = ? AND last >= ?", (listing.key, kept))
        for session in old.values():
            db.execute("DELETE FROM sessions WHERE key = ?", (session.key,))
            del self.sessions[session.key], self._saved_at[session.key]
        self._save_sessions(sessions.values())
        indexed, outdated = min(listing.indexed, kept), set(listing.outdated)
        if self.has_index:
            outdated |= {session.key for session in old.values() if session.stop > indexed}
        self.save(listing._replace(stamp=None, messages=kept, indexed=indexed, outdated=tuple(outdated)))
        self.rewrites[listing.key] += 1
        self.note_deleted_rows()

    def _append(self, listing: Listing, batch: Numbered, keys: dict[str, int]) -> None:
        db, address, first = self.db, listing.address, listing.key * _NUMBERS
        self._save_sessions(
            self._sessions_with(self.in_conversation.get(address, {}), address, batch, keys).values()
        )
        rows = [(first + n, well_formed(m["id"]), keys[m["session"]], _encode(m)) for n, m in batch]
        db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        db.executemany(
            "INSERT INTO edits VALUES (?, ?)",
            [(first + n, to_bytes(encode_edits(edits_of(m)))) for n, m in batch if "edits" in m],
        )
        # Folded text has no tab or line break, so no match can run across them.
        new = to_bytes("".join([f"{fold(m['content'])}\t{fold(m.get('actions', ''))}\n" for _, m in batch]))
        place, lines = self._last_block(listing.key)
        if not 0 < len(lines) < _SMALL_BLOCK:
            place, lines = first + listing.messages, b""
        db.execute("REPLACE INTO folded VALUES (?, ?)", (place, lines + new))
        count, backlog = listing.messages + len(batch), listing.backlog + len(new)
        self.save(listing._replace(stamp=None, messages=count, backlog=backlog))

    def _new_key(self) -> int:
        self.last_key += 1
        return self.last_key

    def _last_block(self, conversation: int) -> tuple[int, bytes]:
        query = "SELECT place, lines FROM folded WHERE place >= ? AND place < ? ORDER BY place DESC LIMIT 1"
        return self.db.execute(
            query, (conversation * _NUMBERS, (conversation + 1) * _NUMBERS)
        ).fetchone() or (0, b"")

    def _sessions_with(
        self, known: dict[str, Session], address: Address, batch: Numbered, keys: dict[str, int]
    ) -> dict[str, Session]:
        """Those that gain by these messages. A new one is given its key in `keys`."""
        by_id = defaultdict(list)
        for pair in batch:
            by_id[pair[1]["session"]].append(pair)
        keys |= {id: self._new_key() for id in by_id if id not in keys}
        return {
            id: (known.get(id) or Session(id, address, keys[id])).having(each) for id, each in by_id.items()
        }

    def _save_sessions(self, sessions: Iterable[Session]) -> None:
        for session in sessions:
            self.db.execute("REPLACE INTO sessions VALUES (?, ?)", (session.key, json.dumps(session)))
            self._hold_session(session)

    def _hold_session(self, session: Session) -> None:
        self.sessions[session.key] = session
        self.in_conversation.setdefault(session.address, {})[session.id] = session
        self._saved_at.pop(session.key, None)
        self._saved_at[session.key] = self.saves = self.saves + 1
        self._with_id[session.id].add(session.key)

    def _hold(self, listing: Listing) -> None:
        self.listings[listing.address] = listing
        (self.unindexed.discard if listing.is_indexed else self.unindexed.add)(listing.address)


def _encode(message: Message) -> bytes:
    try:
        return msgspec.json.encode(message)
    except UnicodeEncodeError:  # a lone surrogate
        return to_bytes(json.dumps(message, ensure_ascii=False))
