"""Copies what one transcript has gained into its conversations."""

import os
from collections import Counter
from pathlib import Path

from repomaster.daemon.sources.forgotten import Forgotten
from repomaster.daemon.sources.ledger import DIGEST_BYTES, Copy, Ledger, digest, entry_number
from repomaster.daemon.sources.registry import Transcript, state_lock
from repomaster.shared.messages import Message, fields_of
from repomaster.shared.naming import COPIED_PREFIX, Address, derived_name
from repomaster.shared.paths import Paths
from repomaster.shared.store import Store
from repomaster.shared.transfer.masking import mask
from repomaster.shared.transfer.transcripts import READERS
from repomaster.shared.transfer.transcripts.entries import (
    Entry,
    as_message,
    is_unusable,
    turns,
    with_projects,
)

_USER_TEXT = ("content", "actions", "cwd", "model")


class Copier:
    def __init__(self, paths: Paths, ledger: Ledger) -> None:
        self._paths, self._ledger, self._forgotten = paths, ledger, Forgotten(paths)
        self.added = 0  # messages
        self.warnings: list[str] = []

    def copy(self, transcript: Transcript) -> None:
        """Raises OSError or Fault. It may be killed at any point, and then goes on where it was."""
        cursor, skipped = self._ledger.position(transcript)
        more = True
        while more:
            with open(transcript.path, "rb") as file:
                reading = READERS[transcript.source.kind].read(file, transcript.path, cursor)
            unusable = Counter({why: count for why, count in reading.skipped.items() if is_unusable(why)})
            skipped = skipped | unusable if reading.repeats else skipped + unusable
            chats = [(chat, entries) for chat, entries in reading.chats.items() if entries]
            for chat, entries in chats[:-1]:
                with state_lock(self._paths), self._ledger.transaction():
                    self._copy_chat(transcript, chat, entries, reading.repeats)
            # A reading that does not repeat has one chat, which must be recorded together with the cursor.
            with state_lock(self._paths), self._ledger.transaction():
                if self._ledger.position(transcript)[0] != cursor:
                    return  # a daemon that is being replaced came first
                if chats:
                    self._copy_chat(transcript, *chats[-1], reading.repeats)
                cursor, more = reading.cursor, reading.more
                self._ledger.save_position(
                    transcript._replace(stamp="") if more else transcript, cursor, skipped
                )

    def _copy_chat(self, transcript: Transcript, chat: str, entries: list[Entry], repeats: bool) -> None:
        digests = [digest(entry.role, entry.time, entry.text) for entry in entries]
        # Without the folder, a file that is archived, packed or moved is still the same chat.
        # With the first entry, two that only share an id are not.
        name = chat or os.path.basename(transcript.path).removesuffix(".zst")
        cwd = "" if transcript.source.kind == "aider" else entries[0].cwd
        copy_id = digest(transcript.source.kind, name, cwd, digests[0].hex())
        copy = self._ledger.find_copy(transcript, chat, copy_id)
        copy = copy or Copy(copy_id, self._new_address(transcript, entries[0].cwd, copy_id))
        fresh = _not_taken(digests, copy.entries) if repeats else range(len(entries))
        if fresh:
            added = self._write(copy, transcript.source.kind, [entries[at] for at in fresh])
            taken = copy.entries + b"".join(digests[at] for at in fresh)
            copy = copy._replace(messages=copy.messages + added, entries=taken)
        self._ledger.save_copy(transcript, chat, copy)

    def _new_address(self, transcript: Transcript, cwd: str, copy_id: bytes) -> Address:
        """Named after the folder and not the first question, whose words `forget` could not take out."""
        folder = os.path.basename(cwd.replace("\\", "/").rstrip("/"))
        readable = "" if self._forgotten.phrases_in(cwd) or mask(folder) != folder else folder
        label = derived_name(readable[:20] or "chat", "").rpartition("-")[0]
        name = f"{COPIED_PREFIX}{transcript.source.kind}-{label}-{copy_id.hex()[:10]}"
        return Address(transcript.source.user_id, "unified", name)

    def _write(self, copy: Copy, kind: str, entries: list[Entry]) -> int:
        """Returns how many messages the conversation has gained since the ledger's last record of it."""
        store = Store(Path(self._paths.conversations, copy.address.relative_path), self.warnings.append)
        held: list[Message] = []
        store.refresh(held)
        # After a kill between the two writes, the conversation is ahead of the ledger.
        recorded = len(copy.entries) // DIGEST_BYTES
        number = max(recorded, copy.highest_deleted, *map(entry_number, held))
        unrecorded = sum(entry_number(message) > recorded for message in held)
        if not (groups := turns(entries[number - recorded :])):
            return unrecorded

        last = held[-1] if held and number and entry_number(held[-1]) == number else None
        grown = last if last and last["role"] == "assistant" and groups[0][0].role != "user" else None
        messages: list[Message] = []
        for group in groups:
            number += len(group)
            message = as_message(group, kind, mask, None if messages else grown)
            messages.append(message | {"entry": str(number)})
        messages = self._without_forgotten(with_projects(messages, self._paths), entries)
        if not recorded:  # a resumed session may begin with a repetition of an earlier one
            messages = [message for message in messages if not self._ledger.was_deleted(message)]

        if grown:
            extended = {grown["entry"]: messages[0]}
            store.rewrite(held, lambda now: [extended.get(m.get("entry", ""), m) for m in now] + messages[1:])
        elif messages:
            held += messages
            store.save(held)
        self.added += len(messages) - bool(grown)
        return unrecorded + len(messages) - bool(grown)

    def _without_forgotten(self, messages: list[Message], entries: list[Entry]) -> list[Message]:
        texts = [message[key] for message in map(fields_of, messages) for key in _USER_TEXT if key in message]
        whole_actions = (entry.text for entry in entries if entry.role == "action")
        for phrase in self._forgotten.phrases_in("\n".join([*texts, *whole_actions])):
            for message in map(fields_of, messages):
                message |= {key: phrase.redact(message[key]) for key in _USER_TEXT if key in message}
        return messages


def _not_taken(digests: list[bytes], taken: bytes) -> list[int]:
    """The places of the entries that are new. A second "yes" is new, although the first looks the same."""
    counts = Counter(taken[at : at + DIGEST_BYTES] for at in range(0, len(taken), DIGEST_BYTES))
    places = []
    for place, each in enumerate(digests):
        counts[each] -= 1
        if counts[each] < 0:
            places.append(place)
    return places
