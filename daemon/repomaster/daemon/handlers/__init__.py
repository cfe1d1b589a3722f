"""One function for each request. Its return value is the request's result."""

from collections.abc import Awaitable, Callable
from typing import Any

from repomaster.daemon import turn
from repomaster.daemon.call import Call
from repomaster.daemon.handlers import (
    attachments,
    brief,
    browsing,
    erasing,
    health,
    journal,
    mcp,
    memory,
    models,
    moving,
    reading,
    repo,
    sessions,
    sources,
    sync,
)
from repomaster.daemon.services import Services
from repomaster.shared.errors import UsageError
from repomaster.shared.protocol import requests
from repomaster.shared.protocol.attachments import ReadPdf, ReadUrl
from repomaster.shared.protocol.brief import Brief, HookBrief, ShowNotes, WarmUp
from repomaster.shared.protocol.browsing import ListSessions, ReadSession
from repomaster.shared.protocol.journal import ListTurns, Rescue, ShowSteps, Undone, UserCommand
from repomaster.shared.protocol.mcp import CheckMcp
from repomaster.shared.protocol.memory import Blame, MemorySearch, ReadConversation, ReindexAll
from repomaster.shared.protocol.models import ListModels, ShowUsage
from repomaster.shared.protocol.sessions import FindSession
from repomaster.shared.protocol.sources import AddSource, ListSources, RemoveSource, SyncSources
from repomaster.shared.protocol.sync import (
    LeaveSync,
    RetireMachine,
    ShowSyncKey,
    StartSync,
    SyncNow,
    SyncStatus,
)
from repomaster.shared.protocol.transfer import BackUp, Export, Restore
from repomaster.shared.protocol.turn import Ask
from repomaster.shared.protocol.wire import AnyMessage

HANDLERS: dict[type, Callable[[Any, Call, Services], Awaitable[Any]]] = {
    Ask: turn.ask,
    FindSession: sessions.find,
    ReadUrl: attachments.read_url,
    ReadPdf: attachments.read_pdf,
    CheckMcp: mcp.check,
    ListModels: models.list_models,
    ShowUsage: models.show_usage,
    Rescue: journal.rescue,
    ShowSteps: journal.show_steps,
    ListTurns: journal.list_turns,
    Undone: journal.undone,
    UserCommand: journal.user_command,
    Brief: brief.brief,
    HookBrief: brief.hook,
    WarmUp: brief.warm_up,
    ShowNotes: brief.show_notes,
    AddSource: sources.add,
    RemoveSource: sources.remove,
    ListSources: sources.list_sources,
    SyncSources: sources.sync,
    StartSync: sync.start,
    SyncNow: sync.now,
    SyncStatus: sync.status,
    ShowSyncKey: sync.key,
    LeaveSync: sync.leave,
    RetireMachine: sync.retire,
    requests.Status: health.status,
    requests.Stop: health.prepare_to_stop,
    requests.CheckModel: health.check_model,
    requests.Show: reading.show,
    requests.ListConversations: reading.list_conversations,
    requests.Search: reading.search,
    ListSessions: browsing.list_sessions,
    ReadSession: browsing.read_session,
    requests.Clear: erasing.clear,
    requests.Delete: erasing.delete,
    requests.Forget: erasing.forget,
    requests.Rename: erasing.rename,
    requests.SetPrivate: erasing.set_private,
    BackUp: moving.back_up,
    Restore: moving.restore,
    Export: moving.export,
    requests.Fork: moving.fork,
    requests.Import: moving.import_threads,
    requests.Reindex: memory.reindex,
    ReindexAll: memory.reindex_all,
    MemorySearch: memory.search,
    ReadConversation: memory.read,
    Blame: memory.blame,
    requests.RepoSearch: repo.search,
    requests.RepoMap: repo.overview,
}


async def handle(request: AnyMessage, call: Call, services: Services) -> Any:
    if type(request) not in HANDLERS:
        raise UsageError(f"{type(request).__name__} is not a request.")
    if not isinstance(request, requests.Status | requests.Stop):
        await services.upgrade.ensure(call)
    return await HANDLERS[type(request)](request, call, services)
