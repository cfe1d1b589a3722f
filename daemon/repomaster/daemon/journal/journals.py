"""Where each conversation's journals and images lie, and how they are copied and erased."""

import asyncio
import contextlib
import hashlib
import re
import shutil
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from repomaster.daemon.journal import quotes
from repomaster.daemon.journal.events import Event, Finished
from repomaster.daemon.journal.journal import Journal
from repomaster.daemon.journal.recalled import RecalledPassages
from repomaster.shared.disk import locked, replacing
from repomaster.shared.exchange import images_of
from repomaster.shared.messages import Message
from repomaster.shared.naming import Address
from repomaster.shared.paths import Paths, make_private
from repomaster.shared.phrase import Phrase

_SUFFIX = ".steps"
_IMAGE_SUFFIX = ".image"
_ID = re.compile(r"[0-9a-f]{8,64}")  # of a turn or an image; an imported message can hold anything
_CACHED_JOURNALS = 64
_CACHED_CHARS = 8_000_000


class Journals:
    def __init__(self, paths: Paths) -> None:
        self._root = Path(paths.conversations)
        self._in_use: weakref.WeakValueDictionary[Path, Journal] = weakref.WeakValueDictionary()
        self._cached: dict[Path, tuple[Journal, int]] = {}  # least recently used first
        self.recalled = RecalledPassages()

    def folder(self, address: Address) -> Path:
        """With a leading dot, which no conversation's name has."""
        return (self._root / address.relative_path).with_name(f".{address.user_id}_{address.mode}_journal")

    def begin(self, address: Address, turn: str) -> Journal:
        """The journal of a turn that has none yet."""
        path = self._file(address, turn, _SUFFIX)
        journal = Journal(turn, path)
        if path:
            self._in_use[path] = journal
        return journal

    async def find(self, address: Address, messages: Iterable[Message]) -> dict[str, Journal]:
        """By turn id, the journals of those of the messages' turns that have one."""
        return await self.of_turns(address, (message.get("turn", "") for message in messages))

    async def of_turns(self, address: Address, turns: Iterable[str]) -> dict[str, Journal]:
        found: dict[str, Journal] = {}
        if not self.folder(address).is_dir():
            return found
        for turn in dict.fromkeys(turns):
            if (path := self._file(address, turn, _SUFFIX)) and path.exists():
                found[turn] = await self._load(turn, path)
        return found

    async def open(self, address: Address, turn: str) -> Journal:
        return (await self.of_turns(address, [turn])).get(turn) or self.begin(address, turn)

    async def store_image(self, address: Address, data: bytes) -> str:
        """Returns the hash that names it."""
        digest = hashlib.sha256(data).hexdigest()
        await asyncio.to_thread(_write, self.folder(address) / f"{digest}{_IMAGE_SUFFIX}", data)
        return digest

    async def read_image(self, address: Address, digest: str) -> bytes | None:
        with contextlib.suppress(OSError):
            if path := self._file(address, digest, _IMAGE_SUFFIX):
                return await asyncio.to_thread(path.read_bytes)
        return None

    async def take_in(self, address: Address, turn: str, events: Sequence[Event]) -> None:
        """Steps from elsewhere, unless the turn has come as far here."""
        journal = await self.open(address, turn)
        if not journal.events or sum(isinstance(each, Finished) for each in events) > len(
            journal.of(Finished)
        ):
            await asyncio.to_thread(journal.replace, events)

    async def forget(self, phrase: Phrase) -> None:
        self.recalled.clear()
        await asyncio.to_thread(self._edit_all, lambda each: each.forget(phrase), dict(self._in_use))

    async def erase(self, address: Address, removed: Sequence[Message], kept: Sequence[Message]) -> None:
        """A turn's steps go with its question or with any of its answers, and so do other turns' quotations."""
        self._cached.clear()
        self.recalled.clear()
        wanted = {message.get("turn") for message in kept} - {message.get("turn") for message in removed}
        wanted |= {digest for message in kept for digest, _ in images_of(message)}

        def remove_the_rest(folder: Path) -> None:
            for path in folder.glob("*"):
                if path.stem not in wanted:
                    path.unlink()
            with contextlib.suppress(OSError):
                folder.rmdir()

        await asyncio.to_thread(remove_the_rest, self.folder(address))
        if ids := {message["id"] for message in removed if "id" in message}:
            await asyncio.to_thread(
                self._edit_all,
                lambda journal: journal.edit(lambda events: quotes.withheld(events, ids)),
                dict(self._in_use),
                quotes.may_quote,
            )

    async def rename(self, old: Address, new: Address) -> None:
        self._cached.clear()
        if self.folder(old).is_dir():
            shutil.rmtree(self.folder(new), ignore_errors=True)  # what an empty conversation left
            make_private(self.folder(new).parent)
            await asyncio.to_thread(shutil.move, self.folder(old), self.folder(new))

    def path(self, address: Address, turn: str) -> Path | None:
        return self._file(address, turn, _SUFFIX)

    def _file(self, address: Address, name: str, suffix: str) -> Path | None:
        return self.folder(address) / f"{name}{suffix}" if _ID.fullmatch(name) else None

    async def _load(self, turn: str, path: Path) -> Journal:
        journal = self._in_use.get(path)
        if journal is None or not journal.is_current:
            journal = Journal(turn, path)
            await asyncio.to_thread(journal.load)
            self._in_use.setdefault(path, journal)
        self._cached.pop(path, None)
        self._cached[path] = journal, journal.chars
        while (
            len(self._cached) > _CACHED_JOURNALS or sum(n for _, n in self._cached.values()) > _CACHED_CHARS
        ):
            del self._cached[next(iter(self._cached))]
        return journal

    def _edit_all(
        self,
        edit: Callable[[Journal], None],
        in_use: Mapping[Path, Journal],
        is_concerned: Callable[[bytes], bool] | None = None,
    ) -> None:
        failure: OSError | None = None
        folders = [*self._root.glob(".*_journal"), *self._root.glob("*/.*_journal")]
        for path in {*in_use, *(path for folder in folders for path in folder.glob(f"*{_SUFFIX}*"))}:
            try:
                if (journal := in_use.get(path)) and (journal.is_current or not path.exists()):
                    edit(journal)
                elif path.suffix.startswith(".damaged"):
                    path.unlink()  # what could be read of it is in the journal
                elif path.suffix == _SUFFIX and (not is_concerned or is_concerned(path.read_bytes())):
                    (journal := Journal(path.stem, path)).load()
                    edit(journal)
            except FileNotFoundError:  # it was erased meanwhile
                continue
            except OSError as error:
                failure = error
        if failure:
            raise failure


def _write(path: Path, data: bytes) -> None:
    make_private(path.parent)
    with locked(path.parent), replacing(path) as file:
        file.write(data)
