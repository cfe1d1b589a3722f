"""Readies a data folder: its format, its user id and its erasures. Every step can be killed and run again."""

import asyncio
import contextlib
import json
import os
import shutil

from repomaster.daemon.history import backup, labels
from repomaster.daemon.history.erasing import Eraser
from repomaster.shared.disk import locked, remove, replacing
from repomaster.shared.exchange import words_of
from repomaster.shared.identity import earlier_ids_file, folder_user_id
from repomaster.shared.ids import derived_id
from repomaster.shared.marks import FORGOTTEN, PRIVATE, Mark, conversation_key
from repomaster.shared.messages import Message, as_message, fields_of
from repomaster.shared.naming import Address, stored_addresses
from repomaster.shared.paths import make_private
from repomaster.shared.report import Reporter
from repomaster.shared.store.reading import read_bytes
from repomaster.shared.store_format import FORMAT, format_file, stated_format


class Upgrade:
    def __init__(self, eraser: Eraser) -> None:
        self._eraser, self._paths = eraser, eraser.paths
        self._lock = asyncio.Lock()
        self._private_folder = f"{eraser.paths.data}/private"
        self._forgotten_file = f"{eraser.paths.data}/sources/forgotten.json"
        self._is_tried = False  # a folder that cannot be written is not scanned at every request

    async def ensure(self, reporter: Reporter) -> None:
        """Before every request, as a data folder can be copied in under a running daemon."""
        async with self._lock:
            if self._is_due():
                await self._convert(reporter)
        await self._eraser.unfinished.finish(self._eraser.redo, reporter)

    async def _convert(self, reporter: Reporter) -> None:
        await asyncio.to_thread(self._take_in_marks)
        if not stated_format(self._paths.data):
            await self._mask_copies(reporter)
            with contextlib.suppress(OSError):
                make_private(self._paths.data)
                with locked(self._paths.data), replacing(format_file(self._paths.data)) as file:
                    file.write(b"%d\n" % FORMAT)
            self._is_tried = not stated_format(self._paths.data)
        await self._adopt_conversations(reporter)

    def _is_due(self) -> bool:
        leftovers = self._private_folder, self._forgotten_file, earlier_ids_file(self._paths)
        return not (stated_format(self._paths.data) or self._is_tried) or any(map(os.path.exists, leftovers))

    def _take_in_marks(self) -> None:
        """Format 2 had an empty file for each private conversation, and a list of fingerprints."""
        marks = self._eraser.marks
        private = stored_addresses(self._private_folder, backup.raise_error, suffix=".private")
        marks.add(PRIVATE, map(conversation_key, private))
        shutil.rmtree(self._private_folder, ignore_errors=True)
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            keys = [" ".join(map(str, fields)) for fields in json.loads(read_bytes(self._forgotten_file))]
            marks.merge(Mark(derived_id(key), FORGOTTEN, (key,)) for key in keys)
        remove(self._forgotten_file)

    async def _mask_copies(self, reporter: Reporter) -> None:
        """Format 2 masked fewer forms of secret."""
        addresses = await asyncio.to_thread(stored_addresses, self._paths.conversations)
        copies = await asyncio.to_thread(lambda: list(filter(self._may_hold_copies, addresses)))
        for done, address in enumerate(copies):
            reporter.progress("Upgrading the history", done, len(copies))
            try:
                await self._eraser.conversations.peek(address).rewrite(_masked, reporter)
            except OSError as error:
                reporter.notice(
                    f"Warning: secrets in {address.relative_path} cannot be masked ({error.strerror})."
                )
        if copies:
            await (
                self._eraser.catalog.open()
            )  # which deletes the earlier format's index, with its copy of them

    def _may_hold_copies(self, address: Address) -> bool:
        try:
            return b"\x06source" in read_bytes(os.path.join(self._paths.conversations, address.relative_path))
        except OSError:
            return False

    async def _adopt_conversations(self, reporter: Reporter) -> None:
        """Those of the ids that this data folder had before, such as on the machine that it was copied from."""
        eraser, listed = self._eraser, earlier_ids_file(self._paths)
        if not os.path.exists(listed):
            return
        user_id = folder_user_id(self._paths)
        earlier = set(read_bytes(listed).decode("utf-8-sig", "replace").split()) - {user_id}
        addresses = [each for each in stored_addresses(self._paths.conversations) if each.user_id in earlier]
        for done, old in enumerate(addresses if user_id else ()):
            reporter.progress("Taking over conversations", done, len(addresses))
            await labels.move(eraser, old, old._replace(user_id=user_id), reporter)
        remove(listed)


def _masked(messages: list[Message]) -> list[Message]:
    from repomaster.shared.transfer.masking import mask

    masked = [
        as_message(fields_of(each) | {key: mask(text) for key, text in words_of(each).items()})
        if "source" in each
        else each
        for each in messages
    ]
    return messages if masked == messages else masked
