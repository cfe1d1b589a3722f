"""`memory search`, `blame`, `history reindex`, and what `repomaster mcp` asks of the history."""

import os
import time
from dataclasses import replace

from repomaster.daemon.call import Call
from repomaster.daemon.memory import Audience, Budget, Question, Session
from repomaster.daemon.memory.audience import audience_in
from repomaster.daemon.memory.blame import find_authors, read_target
from repomaster.daemon.memory.paging import last_turn, read_page
from repomaster.daemon.services import Services
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.naming import Address
from repomaster.shared.notes import read_notes
from repomaster.shared.projects import conversation_name
from repomaster.shared.protocol.memory import Author, Blame, Hit, MemorySearch, ReadConversation, ReindexAll
from repomaster.shared.protocol.requests import Reindex
from repomaster.shared.recall.terms import question_terms
from repomaster.shared.timeline import timestamp
from repomaster.shared.work import has_conclusion

_RUNNING_SECONDS = 3600  # a turn that has been silent for longer was abandoned
_REQUEST_CHARS = 2000


async def search(request: MemorySearch, call: Call, services: Services) -> list[Hit]:
    audience = await _audience(request, request.folder, services)
    if request.only_project and not audience.project:
        raise UsageError("This folder is in no project; use --project inside a git repository.")
    audience = replace(audience, reach="project" if request.only_project else "all", source=request.source)
    question = Question(request.query, request.settings, request.since, request.until)
    if not request.source and request.since is request.until is None:
        question = question._replace(notes=_notes(audience, call, services))
    asking_turn = await _asking_turn(request, audience, call, services)
    budget = Budget(request.chars, request.limit)
    found = await services.memory.recall(question._replace(left_out=asking_turn), audience, budget, call)
    if asking_turn and not found.hits and not request.shareable_only:  # then that turn is what the user wants
        found = await services.memory.recall(question, audience, budget, call)
    return list(found.hits)


async def blame(request: Blame, call: Call, services: Services) -> list[Author]:
    target = await read_target(request.file, request.line, services.paths, request.within)
    audience = await _audience(request, os.path.dirname(target.file), services)
    return (await find_authors(services.catalog, target, audience, call))[0]


async def read(request: ReadConversation, call: Call, services: Services) -> str:
    audience = await _audience(request, "", services)
    address = Address(request.user_id, request.mode, request.conversation)
    page = await read_page(
        services.catalog, audience, address, request.id, request.number, request.offset, request.chars
    )
    return page.text


async def reindex(request: Reindex, call: Call, services: Services) -> int:
    async with services.conversations.reading(request.address) as conversation:
        await conversation.view(call)
        return await services.indexer.reindex(request.settings, call, request.address)


async def reindex_all(request: ReindexAll, call: Call, services: Services) -> int:
    return await services.indexer.reindex(request.settings, call)


async def _audience(
    request: MemorySearch | ReadConversation | Blame, folder: str, services: Services
) -> Audience:
    outside, share_local = request.shareable_only, request.settings.share_local
    return await audience_in(
        folder, request.user_id, services.paths, outside=outside, share_local=share_local
    )


def _notes(audience: Audience, call: Call, services: Services) -> list[tuple[int, str]]:
    """With the numbers that `memory list` gives them."""
    try:
        notes = list(enumerate(read_notes(services.paths), 1))
    except (OSError, RepoMasterError) as error:
        call.notice(f"Warning: the notes were not searched. {error}")
        return []
    return [
        (number, note.text)
        for number, note in notes
        if (audience.reach == "all" or note.project in ("", *audience.projects))
        and audience.privacy
        and not audience.privacy.covers_project(note.project)
    ]


async def _asking_turn(
    request: MemorySearch, audience: Audience, call: Call, services: Services
) -> list[str]:
    """The ids of the last turn held in this folder, if it asked just this or is an assistant's that still runs."""
    if not request.folder:
        return []
    name = conversation_name(request.folder, services.paths)

    def is_here(session: Session) -> bool:
        is_near = not audience.projects.isdisjoint(session.projects) or session.cwd == request.folder
        return (is_near or session.address.name == name) and audience.may_see(session)

    if not (turn := await last_turn(services.catalog, is_here, call)):
        return []
    first, last = turn[0], turn[-1]
    asked = set(question_terms(first["content"][:_REQUEST_CHARS]))
    is_open = last["role"] == "user" or not has_conclusion(last)
    is_running = is_open and time.time() - (timestamp(last) or 0) < _RUNNING_SECONDS
    is_asking = (asked and asked <= set(question_terms(request.query))) or (
        request.shareable_only and is_running
    )
    return [message["id"] for message in turn] if is_asking else []
