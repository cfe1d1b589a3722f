"""Removing checkpoints: by text, by turn, by age and for room. None of it needs free space.

A copy is dropped whole and never redacted, so `undo` cannot write a redaction mark into a user's file.
"""

import contextlib
import fcntl
import functools
import glob
import os
import shutil
from collections.abc import Callable, Collection, Iterator

from repomaster.shared.checkpoints.git import GitFailed
from repomaster.shared.checkpoints.records import (
    REDOING,
    UNDOING,
    Store,
    TurnFolder,
    blobs_of,
    flocked,
    is_expired,
)
from repomaster.shared.checkpoints.snapshot import FolderSnapshot
from repomaster.shared.disk import draft_of, locked, remove
from repomaster.shared.naming import Address
from repomaster.shared.paths import make_private, private_file
from repomaster.shared.phrase import MAX_PHRASE_CHARS, Phrase

MAX_TURN_BYTES = 200_000_000  # for all turns together, beside the latest one
MAX_BASELINE_BYTES = 2_000_000_000
_CHECKS_PER_CAP = 20
_CHUNK_BYTES = 16 * 2**20
_OVERLAP_BYTES = 4 * MAX_PHRASE_CHARS


def forget(store: Store, phrase: Phrase) -> None:
    if not store.exists():
        return
    _unpack(store)

    @functools.cache
    def is_clean(blob: str) -> bool:
        data = store.objects.read(blob)
        return data is not None and not _holds(data, phrase)

    @functools.cache
    def kept_file_holds(path: str, changed: int) -> bool:
        return _file_holds(path, phrase)

    def drop_kept_files() -> None:
        for turn in store.turns():
            for kept in turn.kept_folders():
                _forget_kept(kept, phrase, kept_file_holds)

    # The long read holds no lock. Under it, only what has been added meanwhile is read.
    for blob in _blobs_in_use(store):
        is_clean(blob)
    drop_kept_files()
    with locked(store.root):
        drop_kept_files()
        store.objects.keep_only(set(filter(is_clean, _blobs_in_use(store))))
        for file in _baseline_files(store):
            if not (baseline := store.read_baseline(file)) or _names(baseline, phrase):
                remove(file)
        for turn in store.turns():
            _forget_names(turn, phrase)


def erase(store: Store, address: Address, kept_turns: Collection[str]) -> None:
    """Remove the conversation's other turns, and the baselines, which may hold what those turns wrote."""
    if not store.exists():
        return
    with locked(store.root):
        for turn in set(store.turns(address)) - {store.turn(address, turn) for turn in kept_turns}:
            _remove_tree(store.baselines)
            _remove_tree(turn.path)
        with contextlib.suppress(OSError):  # on a full disk, an earlier release's packs wait for `expire`
            _unpack(store)
        _drop_unused_blobs(store)


def rename(store: Store, old: Address, new: Address) -> None:
    if not store.exists():
        return
    with locked(store.root):
        for turn in store.turns(old):
            make_private(store.conversation(new))
            target = f"{store.conversation(new)}/{os.path.basename(turn.path)}"
            _remove_tree(target)
            os.rename(turn.path, target)


def expire(store: Store) -> None:
    """Also keeps to the caps, and drops the blobs that only earlier baselines named."""
    if not store.exists():
        return
    with contextlib.suppress(GitFailed, OSError):
        store.objects.unpack()
    with locked(store.root):
        for turn in store.turns():
            record = turn.read_record()
            if record and is_expired(record.last_used):
                turn.write_record(None)
            for kept in turn.kept_folders():
                if is_expired(os.path.getmtime(kept)):
                    _remove_tree(kept)
            _remove_expired_files(turn.pending_file, draft_of(turn.pending_file), draft_of(turn.record_file))
            if not os.listdir(turn.path) and is_expired(os.path.getmtime(turn.path)):
                os.rmdir(turn.path)
        _remove_expired_files(*_baseline_files(store))
        _keep_to_caps(store)


def note_growth(store: Store) -> int:
    """Call it at the end of a turn. Returns the number of turns that were dropped for room.

    Measuring reads every record, so it is done only when enough has been written since the last time.
    """
    if not store.objects.written_bytes:
        return 0
    with contextlib.suppress(OSError):  # a store that is in use is measured after the next turn
        # The file's length counts the kilobytes.
        with open(store.growth_file, "ab", opener=private_file) as file:
            grown = file.truncate(file.tell() + store.objects.written_bytes // 1000 + 1) * 1000
        if grown > MAX_TURN_BYTES / _CHECKS_PER_CAP:
            with flocked(store.root, fcntl.LOCK_EX | fcntl.LOCK_NB):
                return _keep_to_caps(store)
    return 0


def _keep_to_caps(store: Store) -> int:
    """Drop the oldest turns and baselines. Not a turn that runs, nor one whose undo is half done."""
    counted: set[str] = set()

    def added_bytes(blobs: set[str]) -> int:
        new = blobs - counted
        counted.update(new)
        return sum(map(store.objects.size, new))

    records = {turn: turn.read_record() for turn in store.turns() if not os.path.exists(turn.pending_file)}
    used = {turn: each.last_used if each else os.path.getmtime(turn.path) for turn, each in records.items()}
    total = dropped = 0
    for turn in sorted(used, key=used.__getitem__, reverse=True)[1:]:
        total += added_bytes(turn.blobs()) + sum(map(os.path.getsize, _kept_files(turn)))
        is_half_done = (record := records[turn]) and record.phase in (UNDOING, REDOING)
        if total > MAX_TURN_BYTES and not is_half_done and not turn.is_running():
            _remove_tree(turn.path)
            dropped += 1
    total = 0
    for file in sorted(_baseline_files(store), key=os.path.getmtime, reverse=True):
        if (total := total + added_bytes(_blobs_of_baseline(store, file))) > MAX_BASELINE_BYTES:
            remove(file)
    _drop_unused_blobs(store)
    remove(store.growth_file)
    return dropped


def _kept_files(turn: TurnFolder) -> Iterator[str]:
    for kept in turn.kept_folders():
        for parent, _, files in os.walk(kept):
            yield from (f"{parent}/{name}" for name in files if not os.path.islink(f"{parent}/{name}"))


def _unpack(store: Store) -> None:
    """If git cannot pick the copies apart, erasing still has to hold."""
    try:
        store.objects.unpack()
    except GitFailed:
        store.objects.remove_packs()


def _blobs_in_use(store: Store) -> set[str]:
    return set().union(
        *(turn.blobs() for turn in store.turns()),
        *(_blobs_of_baseline(store, file) for file in _baseline_files(store)),
    )


def _blobs_of_baseline(store: Store, file: str) -> set[str]:
    baseline = store.read_baseline(file)
    return blobs_of(baseline.states.values()) if baseline else set()


def _drop_unused_blobs(store: Store) -> None:
    store.objects.keep_only(_blobs_in_use(store))
    for conversation in glob.glob(f"{glob.escape(store.root)}/turns/*"):
        if not os.listdir(conversation):
            os.rmdir(conversation)


def _baseline_files(store: Store) -> list[str]:
    return glob.glob(f"{glob.escape(store.baselines)}/*", include_hidden=True)


def _names(snapshot: FolderSnapshot, phrase: Phrase) -> bool:
    return phrase.found_in("\0".join([snapshot.folder, snapshot.file, snapshot.head, *snapshot.states]))


def _forget_names(turn: TurnFolder, phrase: Phrase) -> None:
    remove(draft_of(turn.record_file))
    remove(draft_of(turn.pending_file))
    pending = turn.read_pending().snapshots
    if not pending or any(_names(each, phrase) for each in pending):
        remove(turn.pending_file)
    if not (record := turn.read_record()):
        remove(turn.record_file)
        return
    clean = record._replace(
        folders={path: inode for path, inode in record.folders.items() if not phrase.found_in(path)},
        changes={path: chain for path, chain in record.changes.items() if not phrase.found_in(path)},
        heads={
            path: each for path, each in record.heads.items() if not phrase.found_in(" ".join([path, *each]))
        },
        inputs={path: state for path, state in record.inputs.items() if not phrase.found_in(path)},
        reverted=[path for path in record.reverted if not phrase.found_in(path)],
    )
    if clean != record:
        try:
            turn.write_record(clean)
        except OSError:  # there is no room for a new one
            turn.write_record(None)


def _forget_kept(kept: str, phrase: Phrase, holds: Callable[[str, int], bool]) -> None:
    for parent, folders, files in os.walk(kept, topdown=False):
        for path in (f"{parent}/{name}" for name in (*files, *folders)):
            with contextlib.suppress(FileNotFoundError):
                if os.path.isdir(path) and not os.path.islink(path):
                    if not os.listdir(path):
                        os.rmdir(path)
                elif phrase.found_in(os.path.relpath(path, kept)) or holds(path, os.lstat(path).st_ctime_ns):
                    os.unlink(path)


def _file_holds(path: str, phrase: Phrase) -> bool:
    if os.path.islink(path):
        return phrase.found_in(os.readlink(path))
    with open(path, "rb") as file:
        data = b""
        while chunk := file.read(_CHUNK_BYTES):
            if _holds(data := data[-_OVERLAP_BYTES:] + chunk, phrase):
                return True
    return False


def _holds(data: bytes, phrase: Phrase) -> bool:
    return phrase.may_be_in(data) and phrase.found_in(data.decode("utf-8", "surrogateescape"))


def _remove_expired_files(*files: str) -> None:
    for file in files:
        if os.path.exists(file) and is_expired(os.path.getmtime(file)):
            os.unlink(file)


def _remove_tree(folder: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)
