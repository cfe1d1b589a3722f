"""`history rename`."""

import asyncio
import contextlib
import os
import shutil
from pathlib import Path

from repomaster.daemon.call import Call
from repomaster.daemon.handlers.erasing import in_every_store
from repomaster.daemon.handlers.scanning import check_readable
from repomaster.daemon.services import Services
from repomaster.shared.disk import draft_of, link_target, locked, remove, sync_folder
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.paths import make_private
from repomaster.shared.privacy import is_private, set_private
from repomaster.shared.protocol.requests import Rename


async def rename(request: Rename, call: Call, services: Services) -> int:
    old, new = request.address, request.address._replace(name=request.name)
    if old == new:
        raise UsageError("The conversation has that name already.")
    conversations, paths = services.conversations, services.paths
    first, second = sorted((old, new))  # one order, so that two renames cannot wait for each other
    async with conversations.writing(first, call), conversations.writing(second, call):
        source, target = conversations.peek(old), conversations.peek(new)
        check_readable(source)
        check_readable(target)
        if not (messages := await source.read(call)):
            raise RepoMasterError("This conversation is empty, so there is nothing to rename.")
        if await target.read(call):
            raise RepoMasterError(f"The conversation {request.name!r} exists already; choose another name.")
        if not await source.save():
            raise RepoMasterError(
                f"The latest messages of {source.file} cannot be saved; nothing was renamed."
            )
        if is_private(paths, old):
            set_private(paths, new, True)
        await asyncio.to_thread(_move, source.file, target.file)
        await source.read(call)  # so that the daemon sees it go
        failures = await in_every_store(services, lambda store: store.rename(old, new))
        set_private(paths, old, False)
        if old.name:
            with contextlib.suppress(OSError):  # other modes keep the folder
                source.file.parent.rmdir()
    if failures:
        raise RepoMasterError(f"It was renamed, but not all that belongs to it: {' '.join(failures)}")
    return len(messages)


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
