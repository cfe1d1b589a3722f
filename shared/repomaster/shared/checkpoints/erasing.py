"""Removing checkpoints: by text, by turn and by age.

A copy is dropped whole and never redacted, so `undo` cannot write a redaction mark into a user's file.
"""

import contextlib
import glob
import os
import shutil
from collections.abc import Collection, Iterator

from repomaster.shared.checkpoints.git import GitFailed
from repomaster.shared.checkpoints.records import Store, TurnFolder, blobs_of, is_expired
from repomaster.shared.disk import draft_of, locked, remove
from repomaster.shared.naming import Address
from repomaster.shared.paths import make_private
from repomaster.shared.phrase import MAX_PHRASE_CHARS, Phrase

_CHUNK_BYTES = 16 * 2**20
_OVERLAP_BYTES = 4 * MAX_PHRASE_CHARS


def forget(store: Store, phrase: Phrase) -> None:
    if not store.exists():
        return
    with locked(store.root), _dropping_all_without_git(store):
        _remove_tree(store.baselines)
        blobs: set[str] = set()
        for turn in store.turns():
            _forget_names(turn, phrase)
            for kept in turn.kept_folders():
                _forget_kept(kept, phrase)
            blobs |= turn.blobs()
        store.objects.keep_only(
            [blob for blob, data in store.objects.read(blobs) if not _holds(data, phrase)]
        )


def erase(store: Store, address: Address, kept_turns: Collection[str]) -> None:
    """Remove the conversation's other turns, and the baselines, which may hold what those turns wrote."""
    if not store.exists():
        return
    with locked(store.root), _dropping_all_without_git(store):
        for turn in set(store.turns(address)) - {store.turn(address, turn) for turn in kept_turns}:
            _remove_tree(turn.path)
        _remove_tree(store.baselines)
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
    """Also drops the blobs that only earlier baselines named."""
    if not store.exists():
        return
    with locked(store.root), contextlib.suppress(GitFailed):
        for turn in store.turns():
            record = turn.read_record()
            if record and is_expired(record.time):
                turn.write_record(None)
            for kept in turn.kept_folders():
                if is_expired(os.path.getmtime(kept)):
                    _remove_tree(kept)
            _remove_expired_files(turn.pending_file, draft_of(turn.pending_file), draft_of(turn.record_file))
            if not os.listdir(turn.path) and is_expired(os.path.getmtime(turn.path)):
                os.rmdir(turn.path)
        _remove_expired_files(*_baseline_files(store))
        _drop_unused_blobs(store)


@contextlib.contextmanager
def _dropping_all_without_git(store: Store) -> Iterator[None]:
    """If git cannot pick the copies apart, erasing still has to hold."""
    try:
        yield
    except GitFailed:
        _remove_tree(store.baselines)
        store.objects.remove()


def _drop_unused_blobs(store: Store) -> None:
    blobs = {blob for turn in store.turns() for blob in turn.blobs()}
    for file in _baseline_files(store):
        if baseline := store.read_baseline(file):
            blobs |= blobs_of(baseline.states.values())
    store.objects.keep_only(blobs)
    for conversation in glob.glob(f"{glob.escape(store.root)}/turns/*"):
        if not os.listdir(conversation):
            os.rmdir(conversation)


def _baseline_files(store: Store) -> list[str]:
    return glob.glob(f"{glob.escape(store.baselines)}/*", include_hidden=True)


def _forget_names(turn: TurnFolder, phrase: Phrase) -> None:
    remove(draft_of(turn.record_file))
    remove(draft_of(turn.pending_file))
    pending = turn.read_pending()[1]
    if not pending or any(
        phrase.found_in(name)
        for each in pending
        for name in (each.folder, each.file, each.head, *each.states)
    ):
        remove(turn.pending_file)
    if not (record := turn.read_record()):
        remove(turn.record_file)
        return
    heads = {
        path: each for path, each in record.heads.items() if not phrase.found_in(" ".join([path, *each]))
    }
    if heads != record.heads or any(map(phrase.found_in, (*record.folders, *record.changes))):
        turn.write_record(
            record._replace(
                folders={path: inode for path, inode in record.folders.items() if not phrase.found_in(path)},
                changes={path: chain for path, chain in record.changes.items() if not phrase.found_in(path)},
                heads=heads,
            )
        )


def _forget_kept(kept: str, phrase: Phrase) -> None:
    for parent, folders, files in os.walk(kept, topdown=False):
        for path in (f"{parent}/{name}" for name in (*files, *folders)):
            if os.path.isdir(path) and not os.path.islink(path):
                if not os.listdir(path):
                    os.rmdir(path)
            elif phrase.found_in(os.path.relpath(path, kept)) or _file_holds(path, phrase):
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
