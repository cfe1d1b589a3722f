"""Finds the session that a command means, and says where it stands."""

from dataclasses import asdict

from repomaster.daemon.agents import usage
from repomaster.daemon.call import Call
from repomaster.daemon.journal import progress
from repomaster.daemon.journal.events import Ended, Summarized
from repomaster.daemon.memory.audience import Session, with_id_prefix
from repomaster.daemon.services import Services
from repomaster.daemon.sessions import open_session_journal
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.exchange import typed_text
from repomaster.shared.messages import clip
from repomaster.shared.protocol.sessions import FindSession, Recap

_RECAP_CHARS = 300
_NAMED_SESSIONS = 3


async def find(request: FindSession, call: Call, services: Services) -> Recap | None:
    address, session = request.address, request.session
    if request.prefix:
        named = await _named(request, call, services)
        address, session = named.address, named.id
    async with services.conversations.reading(address) as conversation:
        sessions = await conversation.sessions(call)
        session = session or sessions.of_terminal(request.terminal) or sessions.latest
        is_running = session in conversation.queue.running
    if not (messages := sessions.messages(session)):
        found = await services.catalog.sessions_with([session]) if request.session else []
        moved = [
            each.address
            for each in found
            if each.address != address and each.address.user_id == address.user_id
        ]
        return await find(request._replace(address=moved[0]), call, services) if moved else None
    at, last = messages.last_question, messages[-1]
    own = await open_session_journal(services.journals, address, session)
    journal = (await services.journals.find(address, [last])).get(last.get("turn", ""))
    is_unfinished = messages.is_unfinished or bool(journal and progress.ended_at_limit(journal))
    total, window = usage.so_far(messages)
    if any(summary.last_message == last.get("id") for summary in own.of(Summarized)):
        window = next((ending.window for ending in reversed(own.of(Ended))), window)
    return Recap(
        session=session,
        conversation=address.name,
        mode=address.mode,
        messages=len(messages),
        time=last.get("time", ""),
        request="" if at is None else clip(typed_text(messages[at]), _RECAP_CHARS),
        answer=clip(last["content"], _RECAP_CHARS) if last["role"] == "assistant" else "",
        state="running" if is_running else "unfinished" if is_unfinished else "finished",
        plan=progress.open_plan(own),
        began_as_new="topic" in messages[0],
        usage=asdict(total + usage.of_compactions(own)),
        window=window,
    )


async def _named(request: FindSession, call: Call, services: Services) -> Session:
    prefix, address = request.prefix, request.address
    found = with_id_prefix(prefix, await services.catalog.sessions(address.user_id, call))
    if not found:
        raise RepoMasterError(
            f"No session's id begins with {clip(prefix, 80)!r}; `repomaster sessions --all` lists them."
        )
    if len(ids := list(dict.fromkeys(each.id for each in found))) > 1:
        some = ", ".join(clip(id, 80) for id in ids[:_NAMED_SESSIONS]) + ", ..." * (
            len(ids) > _NAMED_SESSIONS
        )
        raise UsageError(f"{len(ids)} sessions begin with {prefix!r} ({some}); give more of the id.")
    # A conversation's file may have been copied by hand.
    return next((each for each in found if each.address == address), found[0])
