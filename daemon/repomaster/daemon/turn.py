"""One turn: store the question, run the mode's agent, and store the answer however it ended."""

import asyncio
import base64
import binascii
import contextlib
import logging
import time
from collections.abc import Set
from dataclasses import asdict
from typing import Any

from repomaster.daemon import places
from repomaster.daemon.agents import Agent, history, usage
from repomaster.daemon.agents.speech import Speech
from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.journal import Journal, Journals, progress
from repomaster.daemon.journal.events import Asked, Ended, Planned, Read
from repomaster.daemon.journal.record import work_of
from repomaster.daemon.models.destructive import destructive_warning
from repomaster.daemon.models.protocol import ChatMessage, Image, Model
from repomaster.daemon.recollection import Recollection
from repomaster.daemon.services import Services
from repomaster.daemon.sessions import SessionMessages, Sessions
from repomaster.daemon.tools import Task, Tool
from repomaster.daemon.tools.mcp import mcp_tools
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.exchange import (
    is_unfinished,
    next_order,
    recall_again,
    stored_question,
    stored_reply,
    typed_text,
)
from repomaster.shared.ids import derived_id, new_id
from repomaster.shared.marks import ERASED, erasure_key
from repomaster.shared.messages import Message, check_mode, check_size, current_question, fields_of, given
from repomaster.shared.naming import Address
from repomaster.shared.projects import project_id
from repomaster.shared.protocol.events import Working
from repomaster.shared.protocol.turn import Answer, Ask, unanswered
from repomaster.shared.tokens import describe_usage, describe_window

_log = logging.getLogger(__name__)


async def ask(request: Ask, call: Call, services: Services) -> Answer | dict[str, Any]:
    check_mode(request.address.mode)
    check_size(request.question)
    if not (request.question.strip() or request.retry or request.resume or request.compact):
        raise UsageError("The question is empty.")
    if not request.history:
        turn = await _new_turn(request, call, services, None, SessionMessages())
        return await (turn.preview() if request.dry_run else turn.answer())
    services.memory.expect(current_question(request.question), request.settings)
    async with services.conversations.reading(request.address) as conversation:
        sessions = await conversation.sessions(call)
        request = request._replace(session=_session_for(request, sessions, conversation.queue.running))
        if request.dry_run:
            earlier = sessions.messages(request.session)
            return await (await _new_turn(request, call, services, conversation, earlier)).preview()
        async with conversation.queue.turn(request.session, call):
            messages = (await conversation.sessions(call)).messages(request.session)
            if request.retry or request.resume:
                return await (await _last_turn(request, call, services, conversation, messages)).answer()
            if request.compact and messages and "id" not in messages[-1]:
                await conversation.rewrite(list, call)
                messages = (await conversation.sessions(call)).messages(request.session)
            turn = await _new_turn(request, call, services, conversation, messages)
            return await (turn.compact() if request.compact else turn.answer())


def _session_for(request: Ask, sessions: Sessions, running: Set[str]) -> str:
    if request.session or request.new_topic:
        return request.session or new_id()
    own, latest = sessions.of_terminal(request.client.terminal), sessions.latest
    # A turn that was left in a terminal that is gone can be resumed from any other.
    is_abandoned = sessions.messages(latest).is_unfinished and latest not in running
    if request.resume and is_abandoned and not sessions.messages(own).is_unfinished:
        return latest
    # First questions that come at the same moment share a session, as later ones would.
    return own or latest or next(iter(running), "") or new_id()


async def open_session_journal(journals: Journals, address: Address, session: str) -> Journal:
    """It is named for no turn, so erasing any message of the conversation removes it."""
    return await journals.open(address, derived_id("session", session))


async def _new_turn(
    request: Ask, call: Call, services: Services, conversation: Conversation | None, earlier: SessionMessages
) -> "_RunningTurn":
    address, journals, session = request.address, services.journals, request.session
    project = project_id(request.place.folder, services.paths) if conversation else ""
    if (at := earlier.last_question) is not None:
        previous = (await journals.find(address, [earlier[at]])).get(earlier[at].get("turn", ""))
        place = places.place_for_follow_up(request, earlier[at], previous, services.paths, call)
        if place != request.place:
            request, project = request._replace(place=place), project_id(place.folder, services.paths)
    try:
        images = tuple(Image(image.media_type, base64.b64decode(image.data)) for image in request.images)
    except binascii.Error:
        raise UsageError("An image is not base64.") from None

    if conversation is None or request.dry_run or request.compact:
        question = stored_question(request, session, project, [("", image.media_type) for image in images])
        return _RunningTurn(
            request, call, services, conversation, earlier, question, Journal(question["turn"]), images
        )
    hashes = [(await journals.store_image(address, image.data), image.media_type) for image in images]
    question = stored_question(request, session, project, hashes)
    fields_of(question).update(given({"terminal": request.client.terminal, "order": next_order(earlier)}))
    journal = journals.begin(address, question["turn"])
    services.running.add(journal)
    if request.settings.system or request.schema is not None:
        journal.record(Asked(request.settings.system, request.schema))
    await conversation.append([question], call)
    return _RunningTurn(request, call, services, conversation, earlier, question, journal, images)


async def _last_turn(
    request: Ask, call: Call, services: Services, conversation: Conversation, messages: SessionMessages
) -> "_RunningTurn":
    """The session's last turn once more, with the steps that it has taken."""
    verb = "resume" if request.resume else "ask again"
    if (at := messages.last_question) is None:
        raise RepoMasterError(f"This conversation has no question to {verb}.")
    question, answers = messages[at], messages[at + 1 :]
    if "command" in question:
        raise RepoMasterError(f"The last message is a command of yours, so there is nothing to {verb}.")
    if "turn" not in question or "id" not in question:
        await _give_ids(conversation, messages.numbers[at], request, call)
        messages = (await conversation.sessions(call)).messages(request.session)
        question, answers = messages[at], messages[at + 1 :]
    journal = await services.journals.open(request.address, question["turn"])
    is_finished = bool(answers) and not is_unfinished(answers[-1]) and not progress.ended_at_limit(journal)
    if request.resume and is_finished:
        raise RepoMasterError("The last turn is finished, so there is nothing to resume.")

    place = places.place_to_go_on(request, question, journal, services.paths, call)
    if place is None:
        # Calls that were meant for another folder, or that came in an imported file, are not run here.
        request = request._replace(resume=False)
        place = request.place._replace(attached="attached" in question)
    else:
        for asked in () if is_finished else journal.of(Asked):
            settings = request.settings._replace(system=asked.system)
            request = request._replace(settings=settings, schema=asked.schema)
    began_on, label = question.get("model"), request.settings.model.label
    if request.resume and began_on not in (None, label):
        call.notice(f"Going on with {label}; the task began on {began_on}.")
    request = request._replace(
        question=typed_text(question),
        place=place,
        new_topic="topic" in question,
        recall=recall_again(question, request.recall),
    )
    services.running.add(journal)
    turn = _RunningTurn(request, call, services, conversation, messages.before(at), question, journal, None)
    turn.superseded = [answer for answer in answers if is_unfinished(answer)]
    turn.tokens_before = usage.so_far(messages)[0]
    return turn


async def _give_ids(conversation: Conversation, number: int, request: Ask, call: Call) -> None:
    """A question from an earlier release or an import lacks those that its new steps and answers refer to."""

    def edit(held: list[Message]) -> list[Message]:
        held[number] = held[number] | {"turn": held[number].get("turn") or stored_question(request)["turn"]}
        return held

    await conversation.rewrite(edit, call)


class _RunningTurn:
    """`images` are the question's, or None when they have to be read from disk."""

    def __init__(
        self,
        request: Ask,
        call: Call,
        services: Services,
        conversation: Conversation | None,
        earlier: SessionMessages,
        question: Message,
        journal: Journal,
        images: tuple[Image, ...] | None,
    ) -> None:
        self._request, self._call, self._services = request, call, services
        self._conversation, self._earlier, self._images = conversation, earlier, images
        self._speech = Speech(call.text)
        self._task = Task(
            address=request.address,
            question=question,
            place=request.place,
            settings=request.settings,
            keeps_history=conversation is not None,
            journal=journal,
            session_journal=Journal(""),
            client=call,
            client_state=request.client,
            paths=services.paths,
            memory=Recollection(
                request, question, conversation, services.memory, services.marks, services.paths
            ),
            journals=services.journals,
            repositories=services.repositories,
        )
        self.superseded: list[Message] = []  # unfinished answers, which a new one replaces
        self.tokens_before = usage.so_far(earlier)[0]

    async def preview(self) -> dict[str, Any]:
        agent = await self._agent()
        prompt = await agent.first_prompt(*await self._open_model())
        return {
            "model": self._request.settings.model.label,
            "messages": [_as_json(message) for message in prompt.messages],
            "tools": [tool.name for tool in prompt.tools],
            "recalled": agent.recalled,
        }

    async def answer(self) -> Answer:
        """Whatever arrived before a failure or a cancellation is part of the result."""
        request, journal, agent = self._request, self._task.journal, await self._agent()
        started, steps_before = time.monotonic(), len(progress.results(journal))
        self._services.running.add(journal)
        self._call.send(Working(journal.turn, request.place._asdict()))
        model, status, error = None, "complete", None
        try:
            model, tools = await self._open_model()
            await agent.run(model, tools)
        except asyncio.CancelledError:
            status, error = "interrupted", self._call.cancelled_because
        except (RepoMasterError, OSError) as failure:
            status, error = "incomplete" if self._speech.text else "failed", str(failure)
        except Exception as bug:
            _log.exception("A turn failed")
            status = "incomplete" if self._speech.text else "failed"
            error = f"Internal error ({type(bug).__name__}); see `repomaster daemon logs`."
        if model and model.policy.unreliable and (warning := destructive_warning(self._speech.text)):
            self._call.notice(warning)
        seconds, changes = time.monotonic() - started, progress.changes(journal)
        label = self._services.last_model = request.settings.model.label
        _log.info("Turn %s in %.2f s: %s, %s", status, seconds, request.address.mode, label)
        answer = self._result(agent, status, error)
        if steps := len(progress.results(journal)) - steps_before:
            self._call.step(_summary(steps, seconds, answer))
        answer |= {"files": changes.files, "deleted": changes.deleted}
        answer |= {"recalled": agent.recalled, "refused": progress.refusals(journal)}

        if self._conversation:
            messages = await self._store(self._conversation, answer, agent)
            if model and messages:
                # After Ctrl-C, the user wants the processor back.
                if model.policy.keep_prompt_prefix and status == "complete":
                    self._task.memory.read_ahead(agent.read_ahead(model, messages))
                self._task.memory.after_turn(messages, model, self._call)
        return answer

    async def compact(self) -> Answer:
        """Adds no message: the summary goes into the session's journal."""
        if not self._earlier:
            raise RepoMasterError("This session has nothing to summarise yet.")
        agent, journal = await self._agent(), self._task.journal
        self._services.running.add(journal)
        session = self._task.session_journal
        session.forgotten = journal.forgotten
        await agent.compact(*await self._open_model())
        answer = self._result(agent, "complete", None)
        session.record(Ended("complete", answer["usage"]))
        await session.sync()
        return answer

    def _result(self, agent: Agent, status: str, error: str | None) -> Answer:
        task = self._task
        total = self.tokens_before + agent.usage + usage.of_compactions(task.session_journal)
        answer = unanswered(self._request, error)
        answer |= {"answer": self._speech.text, "status": status, "sources": agent.sources}
        answer |= {"usage": asdict(agent.usage), "session_usage": asdict(total), "window": agent.window}
        answer |= {"session": task.question.get("session") if task.keeps_history else None}
        return answer

    async def _agent(self) -> Agent:
        task = self._task
        if task.keeps_history:
            task.session_journal = await open_session_journal(
                task.journals, task.address, self._request.session
            )
        images = await history.load_images(task, task.question) if self._images is None else self._images
        return Agent(self._request, task, self._earlier, images, self._speech)

    async def _open_model(self) -> tuple[Model, list[Tool]]:
        """With the tools that it gets beside its mode's."""
        settings = self._request.settings
        model = await self._services.models.open(settings.model, settings.network, self._call)
        if not (settings.mcp and model.uses_tools):
            return model, []
        return model, list(await mcp_tools(self._services.mcp_servers, settings, self._call))

    async def _store(self, conversation: Conversation, answer: Answer, agent: Agent) -> SessionMessages:
        """Returns the whole session, or nothing when there was nothing to add."""
        journal = self._task.journal
        needed_to_resume = answer["status"] != "complete" and journal.of(Asked)
        if journal.on_disk or progress.calls(journal) or self._task.pages or needed_to_resume:
            journal.record(Ended(answer["status"], answer["usage"], agent.at_limit))
            await self._task.save()
        session = self._task.session_journal
        session.record(*journal.of(Planned)[-1:])
        if session.events:
            with contextlib.suppress(OSError):  # storing the answer warns of a full disk
                await session.sync()
        if not (reply := reply_message(self._request, self._task.question, answer, journal)):
            return SessionMessages()
        reply["tokens"] = usage.as_field(self.tokens_before + agent.usage, agent.window)
        await conversation.append([reply], self._call)
        # An answer without words of its own is replaced by any later one, and the rest only by a whole one.
        unwanted = [m for m in self.superseded if answer["status"] == "complete" or "wordless" in m]
        if keys := {erasure_key(each) for each in unwanted if "id" in each and "session" in each}:
            await conversation.rewrite(
                lambda held: [m for m in held if erasure_key(m) not in keys], self._call
            )
            await asyncio.to_thread(self._services.marks.add, ERASED, keys, self._request.session)
        return (await conversation.sessions(self._call)).messages(self._request.session)


def reply_message(request: Ask, question: Message, answer: Answer, journal: Journal) -> Message | None:
    """The answer as it is stored, or None when nothing was said or done."""
    reply = stored_reply(request, question, answer, read_local=Read("local") in journal.events)
    fields_of(reply).update(work_of(journal, answer["answer"]))
    if not reply["content"]:
        if not progress.calls(journal):
            return None
        reply |= {"content": "(The task stopped before it had an answer.)", "wordless": "yes"}
    for phrase in journal.forgotten:
        fields = fields_of(reply)
        fields |= {key: phrase.redact(fields[key]) for key in ("content", "actions", "edits") if key in reply}
        if "status" in reply:  # it may have stopped in the middle of the phrase
            reply["content"] = phrase.redact_unfinished(reply["content"])
    return reply


def _summary(steps: int, seconds: float, answer: Answer) -> str:
    line = f"{steps} step{'s' * (steps != 1)}, {seconds:.1f} s, {describe_usage(answer['usage'])}"
    total = answer["session_usage"]
    session = f"; session {total['input_tokens'] + total['output_tokens']:,}" * (total != answer["usage"])
    return f"{line}; {describe_window(answer['window'])}{session}"


def _as_json(message: ChatMessage) -> dict[str, Any]:
    """In the shape of Chat Completions, whichever format the model is sent."""
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.tool_calls
    ]
    images = [{"media_type": image.media_type, "bytes": len(image.data)} for image in message.images]
    optional = {"tool_calls": calls, "tool_call_id": message.tool_call_id, "images": images}
    return {"role": message.role, "content": message.content} | {k: v for k, v in optional.items() if v}
