"""Requests that read a turn's steps, or add to a conversation from outside a turn."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator
from typing import Any

from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.journal import progress
from repomaster.daemon.journal.events import Changed, Ended, Finished, Noted
from repomaster.daemon.running_turn import reply_message
from repomaster.daemon.services import Services
from repomaster.daemon.sessions import SessionMessages
from repomaster.shared.exchange import next_order, now
from repomaster.shared.ids import new_id
from repomaster.shared.messages import Message, check_size
from repomaster.shared.naming import Address
from repomaster.shared.protocol.journal import ListTurns, Rescue, ShowSteps, Undone, UserCommand
from repomaster.shared.protocol.turn import Answer, unanswered
from repomaster.shared.work import after_undo

_LISTED_FILES = 40
_COUNTED_TURNS = 20


async def show_steps(request: ShowSteps, call: Call, services: Services) -> dict[str, list[dict[str, Any]]]:
    found = await services.journals.of_turns(request.address, request.turns)
    return {turn: progress.steps(journal) for turn, journal in found.items()}


async def list_turns(request: ListTurns, call: Call, services: Services) -> list[str] | None:
    async with services.conversations.reading(request.address) as conversation:
        sessions = await conversation.sessions(call)
    if not (ids := {request.session} if request.session else sessions.all_of_terminal(request.terminal)):
        return None
    own = itertools.chain.from_iterable(map(sessions.messages, ids))
    return await asyncio.to_thread(lambda: [m["turn"] for m in own if m["role"] == "user" and "turn" in m])


async def undone(request: Undone, call: Call, services: Services) -> None:
    """The note goes with the latest turn of the session, which the next prompt is sure to hold."""
    listed = ""
    for label, files in (("Restored", request.restored), ("Left as they are", request.kept)):
        more = f" and {len(files) - _LISTED_FILES} more" if len(files) > _LISTED_FILES else ""
        listed += f" {label}: {', '.join(files[:_LISTED_FILES])}{more}." if files else ""
    async with _in_session_of(request.turn, request.address, call, services) as (conversation, messages):
        if any(m["role"] != "user" and m.get("turn") == request.turn for m in messages):
            await conversation.rewrite(lambda held: [_after_undo(m, request) for m in held], call)
        turns = (m["turn"] for m in reversed(messages) if m["role"] == "user" and "turn" in m)
        if not (latest := list(itertools.islice(turns, _COUNTED_TURNS))):
            return
        # By its place, since a copy of its words would outlive their deletion.
        back = latest.index(request.turn) + 1 if request.turn in latest else 0
        which = {0: "an earlier turn", 1: "the turn just above"}.get(back, f"the turn {back} questions back")
        text = (
            f"[The user ran `redo`, which brought back the changes of {which}."
            if request.redo
            else f"[The user ran `undo`, which took back the changes of {which}. Do not make them again unasked."
        )
        journal = await services.journals.open(request.address, latest[0])
        journal.record(Noted(f"{text}{listed}]", "undo"))
        await journal.sync()


async def user_command(request: UserCommand, call: Call, services: Services) -> None:
    content = f"I ran this myself (exit {request.status}):\n$ {request.command}\n{request.output}".strip()
    check_size(content)
    message: Message = {
        "role": "user",
        "content": content,
        "time": now(),
        "attached": "yes",
        "command": "yes",
    }
    async with services.conversations.reading(request.address) as conversation:
        session = request.session or (await conversation.sessions(call)).latest or new_id()
        async with conversation.queue.turn(session, call):
            order = next_order((await conversation.sessions(call)).messages(session))
            await conversation.append([message | {"id": new_id(), "session": session, "order": order}], call)


async def rescue(request: Rescue, call: Call, services: Services) -> Answer:
    """End a turn whose daemon died, with what only its client still knows."""
    ask, result = request.ask, request.result
    answer = unanswered(ask, request.cause, request.text)
    async with _in_session_of(request.turn, ask.address, call, services) as (conversation, messages):
        own = (each for each in reversed(messages) if each.get("turn") == request.turn)
        if (question := next(own, None)) is None:
            return answer  # it was erased meanwhile
        journal = await services.journals.open(ask.address, request.turn)
        if any(str(each.number) == request.call for each in progress.open_calls(journal)):
            output = f"Error: {result.text}" if result.error else result.text
            journal.record(Finished(int(request.call), output, result.ok, result.record))
            if result.folder:
                journal.record(Changed(result.folder, result.files, result.deleted))
        changes = progress.changes(journal)
        answer |= {"files": changes.files, "deleted": changes.deleted, "refused": progress.refusals(journal)}
        if journal.events and not isinstance(journal.events[-1], Ended):
            journal.record(Ended(answer["status"]))
            await journal.sync()
        if reply := reply_message(ask, question, answer, journal):
            again = ask.retry or ask.resume
            await conversation.rewrite(lambda held: _with_reply(held, reply, again), call)
    return answer


@contextlib.asynccontextmanager
async def _in_session_of(
    turn: str, address: Address, call: Call, services: Services
) -> AsyncIterator[tuple[Conversation, SessionMessages]]:
    """Between the turns of the session that has this one, or else of the latest."""
    async with services.conversations.reading(address) as conversation:
        sessions = await conversation.sessions(call)
        session = await asyncio.to_thread(sessions.of_turn, turn) or sessions.latest
        async with conversation.queue.turn(session, call):
            yield conversation, (await conversation.sessions(call)).messages(session)


def _after_undo(message: Message, request: Undone) -> Message:
    is_its_reply = message["role"] != "user" and message.get("turn") == request.turn
    return after_undo(message, request.kept, request.redo) if is_its_reply else message


def _with_reply(messages: list[Message], reply: Message, again: bool) -> list[Message]:
    """While the client ran a command, a new daemon may have added turns or finished this one."""
    own = [at for at, message in enumerate(messages) if message.get("turn") == reply["turn"]]
    if not own:
        return messages
    last = messages[own[-1]]
    # The daemon may have died just after it stored the answer. Only a further attempt has answers from before.
    if last["role"] != "user" and (
        not again or "wordless" in reply or last["content"].startswith(reply["content"])
    ):
        return messages
    return [*messages[: own[-1] + 1], reply, *messages[own[-1] + 1 :]]
