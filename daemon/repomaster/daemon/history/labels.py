"""`history private` and `rename`."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from repomaster.daemon.history.backup import parts_of
from repomaster.daemon.history.erasing import Eraser
from repomaster.shared.disk import draft_of, link_target, locked, remove, sync_folder
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.marks import PRIVATE, Marks, conversation_key, project_key, session_key
from repomaster.shared.naming import Address
from repomaster.shared.paths import make_private
from repomaster.shared.report import Reporter


async def set_private(eraser: Eraser, address: Address, private: bool, session: str = "") -> int:
    """A conversation or one of its sessions, with the forks, which have its words. Returns how many those are."""
    async with eraser.intake.lock:
        sessions = await eraser.catalog.sessions(address.user_id)
        own = {each.id for each in sessions if each.address == address}
        keys = [conversation_key(address)]
        if session and not private:
            privacy = eraser.marks.privacy()
            if any(privacy.covers_project(each.project) for each in sessions if each.id == session):
                raise UsageError("Its whole project is private; `history private --project --off` ends that.")
            if privacy.covers(address) and own != {session}:
                raise UsageError("Its whole conversation is private; `history private --off` ends that.")
        if session:
            keys, own = [] if private else keys, {session}
        family = set(own)
        while forks := {each.id for each in sessions if each.parent in family} - family:
            family |= forks
        change = eraser.marks.add if private else eraser.marks.undo
        await asyncio.to_thread(change, PRIVATE, [*keys, *map(session_key, family)])
    return len(family - own)


def set_project_private(marks: Marks, project: str, private: bool) -> None:
    if private:
        marks.add(PRIVATE, [project_key(project)])
        return
    aliases = [id for id, one in marks.project_aliases().items() if one == marks.same_project(project)]
    marks.undo(PRIVATE, map(project_key, {project, *aliases}))


async def rename(eraser: Eraser, old: Address, new: Address, reporter: Reporter) -> int:
    """Returns the number of its messages."""
    if old == new:
        raise UsageError("The conversation has that name already.")
    conversations, marks = eraser.conversations, eraser.marks
    first, second = sorted((old, new))  # one order, so that two renames cannot wait for each other
    async with (
        conversations.writing(first, reporter),
        conversations.writing(second, reporter),
        eraser.intake.lock,
    ):
        source, target = conversations.peek(old), conversations.peek(new)
        source.check_readable()
        target.check_readable()
        if not (messages := await source.read(reporter)):
            raise RepoMasterError("This conversation is empty, so there is nothing to rename.")
        if await target.read(reporter):
            raise RepoMasterError(f"The conversation {new.name!r} exists already; choose another name.")
        if not await source.save():
            raise RepoMasterError(
                f"The latest messages of {source.file} cannot be saved; nothing was renamed."
            )
        if renamed := old[1:] != new[1:]:
            if not all("id" in message and "session" in message for message in messages):
                await source.rewrite(list, reporter)  # derived ids depend on the name
            if marks.privacy().covers(old):
                await asyncio.to_thread(marks.add, PRIVATE, [conversation_key(new)])
        await asyncio.to_thread(_move, source.file, target.file)
        for conversation in (source, target):
            await conversation.view(reporter)  # so that the daemon sees it move
        failures = await eraser.in_every_store(lambda store: store.rename(old, new))
        if renamed:
            await asyncio.to_thread(marks.undo, PRIVATE, [conversation_key(old)])
        if old.name:
            with contextlib.suppress(OSError):  # other modes keep the folder
                source.file.parent.rmdir()
    if failures:
        raise RepoMasterError(f"It was renamed, but not all that belongs to it: {' '.join(failures)}")
    return len(messages)


async def move(
    eraser: Eraser, old: Address, new: Address, reporter: Reporter, sessions: Set[str] | None = None
) -> None:
    """Those sessions, or all. Unlike `rename`, it also joins them to a conversation that has messages."""
    held = {message["session"] for message in await eraser.intake.stored(old, reporter)}
    if not (moved := held if sessions is None else held & sessions):
        return
    if moved == held and not await eraser.intake.stored(new, reporter):
        await rename(eraser, old, new, reporter)
        return
    async with eraser.conversations.writing(old, reporter) as source:
        parts = [
            part
            async for part in parts_of(eraser.intake, old, reporter)
            if part.messages[0]["session"] in moved
        ]
        if eraser.marks.privacy().covers(old):
            await asyncio.to_thread(eraser.marks.add, PRIVATE, map(session_key, moved))
        await eraser.intake.add([replace(part, address=new, if_elsewhere="move") for part in parts], reporter)
        await source.rewrite(
            lambda messages: [each for each in messages if each["session"] not in moved], reporter
        )
        if not (kept := await source.read(reporter)):
            await asyncio.to_thread(remove, source.file)
            await source.view(reporter)
        await eraser.in_every_store(lambda store: store.erase(old, [], kept))


def _move(source: Path, target: Path) -> None:
    make_private(target.parent)
    with locked(source.parent):
        remove(draft_of(source))
        if source.is_symlink():  # a relative one would lead elsewhere from another folder
            remove(target)
            os.symlink(link_target(source), target)
            source.unlink()
        else:
            shutil.move(source, link_target(target))
        sync_folder(target.parent)
