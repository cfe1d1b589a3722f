"""`sessions`, and what `browse` reads."""

import itertools
import os
from collections.abc import Iterable

from repomaster.daemon.call import Call
from repomaster.daemon.memory import Catalog
from repomaster.daemon.memory.audience import audience_in
from repomaster.daemon.memory.batching import batches
from repomaster.daemon.memory.cache import restarting
from repomaster.daemon.memory.tables import Numbered
from repomaster.daemon.services import Services
from repomaster.shared.protocol.browsing import ListedSession, ListSessions, ReadSession
from repomaster.shared.timeline import local_time

_PREFIX_CHARS = 8
_PAGE_MESSAGES, _PAGE_CHARS = 60, 400_000


async def list_sessions(request: ListSessions, call: Call, services: Services) -> list[ListedSession]:
    catalog = services.catalog
    audience = await audience_in(
        request.folder,
        request.user_id,
        services.paths,
        outside=request.shareable_only,
        share_local=request.share_local,
    )
    sessions = list(filter(audience.may_see, await catalog.sessions(request.user_id, call)))
    privacy, aliases = services.marks.privacy(), services.marks.project_aliases()
    prefixes = _prefixes(each.id for each in sessions)

    return [
        ListedSession(
            session=each.id,
            title=each.title,
            source=each.source or None,
            conversation=each.address.name,
            project=aliases.get(each.project, each.project) or None,
            branch=each.branch or None,
            time=each.last_time or local_time(catalog.modified(each.address)),
            messages=each.messages,
            mode=each.address.mode,
            first=each.first_time,
            cwd=each.cwd,
            private=privacy.covers(each.address, each.id, each.project),
            prefix=prefixes[each.id],
        )
        for each in sessions
        if not request.folder or not (audience.projects or {""}).isdisjoint(each.projects or [""])
    ]


async def read_session(request: ReadSession, call: Call, services: Services) -> Numbered:
    nearest_first = await _read(services.catalog, request)
    page = next(batches(nearest_first, _PAGE_CHARS, lambda pair: len(pair[1]["content"])), [])
    return [(number + 1, message) for number, message in (page[::-1] if request.backwards else page)]


@restarting
async def _read(catalog: Catalog, request: ReadSession) -> Numbered:
    tables = await catalog.open()
    await catalog.follow(tables, request.address)
    if not (session := tables.in_conversation.get(request.address, {}).get(request.session)):
        return []
    at = max(min(request.number - 1, session.stop), 0)
    start, count = (at - 1, -_PAGE_MESSAGES) if request.backwards else (at, _PAGE_MESSAGES)
    return await catalog.cache.run(tables, tables.in_sessions, [session], start, count)


def _prefixes(ids: Iterable[str]) -> dict[str, str]:
    """Some assistants' ids begin with the time, so no fixed length tells them apart."""
    ordered = sorted(set(ids))
    shared = [0, *(len(os.path.commonprefix(pair)) for pair in itertools.pairwise(ordered)), 0]  # noqa: RUF071
    return {id: id[: max(_PREFIX_CHARS, shared[n] + 1, shared[n + 1] + 1)] for n, id in enumerate(ordered)}
