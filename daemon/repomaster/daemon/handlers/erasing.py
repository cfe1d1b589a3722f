"""`history clear`, `delete`, `forget`, `private` and `rename`."""

import asyncio
import contextlib
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.history import labels
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.notes import read_notes
from repomaster.shared.phrase import Phrase
from repomaster.shared.protocol.requests import Clear, Delete, Forget, Rename, SetPrivate


async def clear(request: Clear, call: Call, services: Services) -> int:
    return await services.eraser.erase(request.address, None, call)


async def delete(request: Delete, call: Call, services: Services) -> int:
    return await services.eraser.erase(request.address, request.ids, call, request.session)


async def forget(request: Forget, call: Call, services: Services) -> dict[str, Any]:
    if not request.text.strip():
        raise UsageError("Give the text to forget.")
    phrase, notes = Phrase(request.text), 0
    with contextlib.suppress(RepoMasterError):  # the erasure reports a file that it cannot read
        notes = sum(phrase.found_in(note.text) for note in read_notes(services.paths))
    result = await services.eraser.forget(phrase, call)
    return {
        "messages": result.counts.total(),
        "conversations": len(+result.counts),
        "notes": notes,
        "names": sorted(result.names),
    }


async def set_private(request: SetPrivate, call: Call, services: Services) -> dict[str, int]:
    """Also says how many of the project's sessions are not private afterwards."""
    address, marks, forks = request.address, services.marks, 0
    if request.whole_project:
        await asyncio.to_thread(labels.set_project_private, marks, request.project, request.private)
    else:
        forks = await labels.set_private(services.eraser, address, request.private, request.session)
    privacy, project = marks.privacy(), marks.same_project(request.project)
    sessions = await services.catalog.sessions(address.user_id, call) if project else []
    hidden = [
        privacy.covers(each.address, each.id, each.project)
        for each in sessions
        if marks.same_project(each.project) == project
    ]
    return {"forks": forks, "private": hidden.count(True), "public": hidden.count(False)}


async def rename(request: Rename, call: Call, services: Services) -> int:
    return await labels.rename(
        services.eraser, request.address, request.address._replace(name=request.name), call
    )
