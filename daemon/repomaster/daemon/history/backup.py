"""The whole history as one file: gzipped JSON Lines, with a header, the marks, the notes, and then sessions."""

import asyncio
import base64
import contextlib
import gzip
import hashlib
import itertools
import json
import os
import zlib
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from repomaster.daemon.history.erasing import Eraser
from repomaster.daemon.history.intake import Incoming, Intake
from repomaster.daemon.journal.events import from_json
from repomaster.shared.disk import replacing
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.marks import Mark
from repomaster.shared.messages import as_message
from repomaster.shared.naming import Address, stored_addresses
from repomaster.shared.notes import read_notes
from repomaster.shared.project_registry import mark_projects
from repomaster.shared.report import Reporter
from repomaster.shared.store_format import FORMAT

MAX_LINE_BYTES = 512 * 2**20
_HEADER = "repomaster_backup"
_PART_MESSAGES = 20_000
_BATCH_MESSAGES = 50_000


async def back_up(eraser: Eraser, user_id: str, path: str, reporter: Reporter) -> dict[str, int]:
    """An earlier backup at the path stays if a conversation is damaged or cannot be read."""
    paths, counts = eraser.paths, Counter[str]()
    if os.path.lexists(path) and not (os.path.isfile(path) and (not os.path.getsize(path) or _version(path))):
        raise RepoMasterError(f"{path} exists and is no backup; name another file.")
    replaces = os.path.exists(path) and os.path.getsize(path)
    await eraser.unfinished.wait(reporter)
    await asyncio.to_thread(mark_projects, paths)
    addresses = [
        each for each in stored_addresses(paths.conversations, raise_error) if each.user_id == user_id
    ]
    addresses += (each.address for each in eraser.conversations.loaded if each.size and each.is_needed)
    own = list(dict.fromkeys(address for address in addresses if address.user_id == user_id))
    try:
        with replacing(path) as file, gzip.GzipFile("", "wb", 3, file) as packed:

            async def write(records: Iterable[dict[str, Any]]) -> None:
                await asyncio.to_thread(packed.writelines, (f"{json.dumps(r)}\n".encode() for r in records))

            await write([{_HEADER: FORMAT}, *({"mark": mark} for mark in eraser.marks.all())])
            await write({"note": note[:2]} for note in read_notes(paths))
            for done, address in enumerate(own):
                reporter.progress("Backing up", done, len(own))
                sizes = []
                async with eraser.conversations.reading(address) as conversation:
                    async for part in parts_of(eraser.intake, address, reporter):
                        await write([{"session": to_json(part)}])
                        sizes.append(len(part.messages))
                if replaces and conversation.is_damaged:
                    raise RepoMasterError(
                        f"{path} was kept, as it may have what {conversation.file} has lost; name another file."
                    )
                counts.update(conversations=bool(sizes), messages=sum(sizes))
    except OSError as error:
        raise RepoMasterError(f"Cannot write {path} ({error.strerror}).") from None
    return {"conversations": counts["conversations"], "messages": counts["messages"]}


async def restore(eraser: Eraser, user_id: str, path: str, reporter: Reporter) -> dict[str, int]:
    """The file is checked to its end before anything changes. One that is interrupted can be run again."""
    reporter.progress("Checking the backup")
    marks, notes, total = list[Mark](), list[tuple[str, str]](), 0
    for item in await asyncio.to_thread(list, map(_outline, _read(path, user_id))):
        if isinstance(item, Mark):
            marks.append(item)
        elif isinstance(item, int):
            total += item
        else:
            notes.append(item)
    await asyncio.to_thread(mark_projects, eraser.paths)
    counts = Counter(erased=await eraser.apply(marks, user_id, reporter))
    counts["notes"] = await eraser.intake.add_notes(notes, reporter)
    parts, done = (item for item in _read(path, user_id) if isinstance(item, Incoming)), 0
    while batch := await asyncio.to_thread(_next_batch, parts):
        reporter.progress("Restoring", done, total)
        for result in (await eraser.intake.add(batch, reporter, deliberate=True)).values():
            counts.update(
                added=len(result.ids), present=result.present, brought_back=len(result.brought_back)
            )
        done += sum(len(part.messages) for part in batch)
    await eraser.intake.cover_forks(user_id)
    return {key: counts[key] for key in ("added", "present", "brought_back", "erased", "notes")}


async def parts_of(intake: Intake, address: Address, reporter: Reporter) -> AsyncIterator[Incoming]:
    """A conversation in its order, as runs of messages from one session."""
    for _, run in itertools.groupby(
        await intake.stored(address, reporter), lambda message: message["session"]
    ):
        while messages := list(itertools.islice(run, _PART_MESSAGES)):
            yield await intake.with_steps(address, messages)


def to_json(part: Incoming) -> dict[str, Any]:
    return {
        "name": part.address.name,
        "mode": part.address.mode,
        "messages": part.messages,
        "steps": msgspec.to_builtins(part.steps),
        "images": [base64.b64encode(image).decode() for image in part.images.values()],
    }


def from_stored_json(value: Any, user_id: str) -> Incoming:
    """Raises ValueError, TypeError or KeyError."""
    address = Address(user_id, msgspec.convert(value["mode"], str), msgspec.convert(value["name"], str))
    messages = [as_message(each) for each in msgspec.convert(value["messages"], list[dict[str, str]])]
    if not address.relative_path or not all(
        m.keys() >= {"role", "content", "id", "session"} for m in messages
    ):
        raise ValueError("a message lacks its role, content or ids")
    steps = msgspec.convert(value["steps"], dict[str, list[Any]])
    images = msgspec.convert(value["images"], list[bytes])
    return Incoming(
        address,
        messages,
        is_copy=all("source" in message for message in messages),
        steps={turn: [from_json(event) for event in events] for turn, events in steps.items()},
        images={hashlib.sha256(image).hexdigest(): image for image in images},
    )


def _version(path: str) -> int:
    """0 for a file that is no backup."""
    with contextlib.suppress(gzip.BadGzipFile, zlib.error, EOFError, ValueError), gzip.open(path) as file:
        return msgspec.json.decode(file.readline(100), type=dict[str, int]).get(_HEADER, 0)
    return 0


def _read(path: str, user_id: str) -> Iterator[Mark | tuple[str, str] | Incoming]:
    if not os.path.isfile(path):
        raise RepoMasterError(f"Cannot restore {path}: there is no such file.")
    if not (version := _version(path)):
        raise RepoMasterError(f"{path} is no backup; `repomaster history import` reads exports.")
    if version > FORMAT:
        raise RepoMasterError(f"{path} was written by a later version of repomaster; upgrade to restore it.")
    try:
        with gzip.open(path) as file:
            file.readline()
            while line := file.readline(MAX_LINE_BYTES):
                if "session" in (record := json.loads(line)):
                    yield from_stored_json(record["session"], user_id)
                elif "note" in record:
                    yield msgspec.convert(record["note"], tuple[str, str])
                else:
                    yield msgspec.convert(record["mark"], Mark)
    except (gzip.BadGzipFile, zlib.error, EOFError, ValueError, TypeError, KeyError, RecursionError):
        raise RepoMasterError(
            f"Cannot restore {path}: it is damaged or cut short. Nothing was changed."
        ) from None


def _outline(item: Mark | tuple[str, str] | Incoming) -> Mark | tuple[str, str] | int:
    return len(item.messages) if isinstance(item, Incoming) else item


def _next_batch(parts: Iterator[Incoming]) -> Sequence[Incoming]:
    batch, room = [], _BATCH_MESSAGES
    while room > 0 and (part := next(parts, None)):
        batch.append(part)
        room -= len(part.messages) + 100 * len(part.steps) + 1000 * len(part.images)
    return batch


def raise_error(error: OSError) -> None:
    raise error
