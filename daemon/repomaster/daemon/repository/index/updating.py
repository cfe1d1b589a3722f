"""Keeping the index of one tree up to date."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import DecodeError, msgpack

from repomaster.daemon.repository.index.cache import RecordCache
from repomaster.daemon.repository.index.corpus import Corpus
from repomaster.daemon.repository.index.worker import Batch, parse_in_batches
from repomaster.daemon.repository.parsing.record import Record
from repomaster.daemon.repository.parsing.terms import STEMMER
from repomaster.shared.paths import Paths
from repomaster.shared.tree.walk import FileStamp, Walker

_RECORD = msgpack.Decoder(Record | None)


class CodeIndex:
    def __init__(self, root: str, paths: Paths) -> None:
        self._root = root
        self._walker = Walker(root, paths)
        self._cache = RecordCache(paths, root, STEMMER)
        self._files: dict[str, tuple[FileStamp, Record | None]] = {}
        self._corpus: Corpus | None = None

    def refresh(self, progress: Callable[[int, int], None]) -> Corpus:
        """The same object for as long as no file's record changes.

        Each batch is cached as soon as it is parsed, so that interrupted indexing resumes where it stopped.
        """
        stale = self._find_stale()
        done = 0

        def deliver(batch: Batch) -> None:
            nonlocal done
            self._keep(batch, stale)
            done += len(batch)
            progress(done, len(stale))

        parse_in_batches(self._root, list(stale), deliver)
        if self._corpus is None:
            files = sorted(self._files.items())
            self._corpus = Corpus({path: record for path, (_, record) in files if record is not None})
        return self._corpus

    def _find_stale(self) -> dict[str, FileStamp]:
        stamps = self._walker.walk()
        if not self._files:
            for key, stamp, record in self._cache.load():
                with suppress(DecodeError):
                    self._files[key.decode()] = (
                        msgpack.decode(stamp, type=FileStamp),
                        _RECORD.decode(record),
                    )
        if removed := self._files.keys() - stamps.keys():
            self._corpus = None
            self._cache.save([], [path.encode() for path in removed])
            for path in removed:
                del self._files[path]
        return {
            path: stamp
            for path, stamp in stamps.items()
            if not stamp.reliable or path not in self._files or self._files[path][0] != stamp
        }

    def _keep(self, batch: Batch, stamps: dict[str, FileStamp]) -> None:
        self._cache.save((path.encode(), msgpack.encode(stamps[path]), data) for path, data in batch.items())
        for path, data in batch.items():
            record = _RECORD.decode(data)
            if path not in self._files or self._files[path][1] != record:
                self._corpus = None
            self._files[path] = (stamps[path], record)
