"""Copies what one transcript has gained into its conversations."""

import os
from collections import Counter
from pathlib import Path

from repomaster.daemon.sources.forgotten import Forgotten
from repomaster.daemon.sources.ledger import Copy, Ledger, digest
from repomaster.daemon.sources.registry import Transcript, state_lock
from repomaster.shared.messages import fields_of
from repomaster.shared.naming import COPIED_PREFIX, Address, derived_name
from repomaster.shared.paths import Paths
from repomaster.shared.store import Store
from repomaster.shared.transfer.collector import UNUSABLE, Collector, Thread
from repomaster.shared.transfer.masking import mask
from repomaster.shared.transfer.transcripts import READERS
from repomaster.shared.transfer.turns import set_projects

_USER_TEXT = ("content", "actions", "edits", "cwd", "model", "title", "branch")


class Copier:
    def __init__(self, paths: Paths, ledger: Ledger) -> None:
        self._paths, self._ledger, self._forgotten = paths, ledger, Forgotten(paths)
        self.added = 0  # messages
        self.warnings: list[str] = []

    def copy(self, transcript: Transcript) -> None:
        """Raises OSError or Fault. It may be killed at any point, and then goes on where it was."""
        cursor, more = self._ledger.position(transcript)[0], True
        while more:
            into = Collector(self._redact)
            with open(transcript.path, "rb") as file:
                cursor = READERS[transcript.source.kind].read(file, transcript.path, cursor, into)
            more = cursor.get("more", False)
            skipped = +Counter({why: into.skipped[why] for why in UNUSABLE})
            with state_lock(self._paths), self._ledger.transaction():
                for thread in into.threads:
                    self._copy_thread(transcript, thread)
                self._ledger.save_position(
                    transcript._replace(stamp="") if more else transcript, cursor, skipped
                )

    def _copy_thread(self, transcript: Transcript, thread: Thread) -> None:
        copy_id = digest(transcript.source.kind, thread.session)
        copy = self._ledger.find_copy(transcript, thread.session, copy_id)
        copy = copy or Copy(
            copy_id, self._new_address(transcript, thread.messages[0].get("cwd", ""), copy_id)
        )
        set_projects(thread.messages, self._paths)
        new = {each["id"]: each for each in thread.messages if not self._ledger.was_deleted(each)}
        for fields in map(fields_of, new.values()):
            fields |= {key: self._redact(fields[key]) for key in _USER_TEXT if key in fields}
        store = Store(Path(self._paths.conversations, copy.address.relative_path), self.warnings.append)
        held = thread.messages[:0]
        store.refresh(held)
        before = len(held)
        grown = {
            each["id"]: found
            for each in held
            if (found := new.pop(each.get("id", ""), None)) and int(found["revision"]) > int(each["revision"])
        }
        if grown or new:
            store.rewrite(held, lambda now: [*(grown.get(m.get("id", ""), m) for m in now), *new.values()])
        self.added += len(new)
        self._ledger.save_copy(transcript, thread.session, copy._replace(messages=before + len(new)))

    def _redact(self, text: str) -> str:
        for phrase in self._forgotten.phrases_in(text):
            text = phrase.redact(text)
        return text

    def _new_address(self, transcript: Transcript, cwd: str, copy_id: bytes) -> Address:
        """Named after the folder and not the first question, whose words `forget` could not take out."""
        folder = os.path.basename(cwd.replace("\\", "/").rstrip("/"))
        readable = "" if self._forgotten.phrases_in(cwd) or mask(folder) != folder else folder
        label = derived_name(readable[:20] or "chat", "").rpartition("-")[0]
        name = f"{COPIED_PREFIX}{transcript.source.kind}-{label}-{copy_id.hex()[:10]}"
        return Address(transcript.source.user_id, "unified", name)
