"""One attempt at a turn: run the mode's agent, and store the answer however it ended."""

import asyncio
import contextlib
import logging
import time
from dataclasses import asdict
from typing import Any

from repomaster.daemon.agents import Agent, history, usage
from repomaster.daemon.agents.speech import Speech
from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.journal import Journal, progress
from repomaster.daemon.journal.events import Asked, Ended, Planned, Read
from repomaster.daemon.journal.record import work_of
from repomaster.daemon.models.destructive import destructive_warning
from repomaster.daemon.models.protocol import ChatMessage, Image, Model
from repomaster.daemon.recollection import Recollection
from repomaster.daemon.services import Services
from repomaster.daemon.sessions import SessionMessages, open_session_journal
from repomaster.daemon.tools import Task, Tool
from repomaster.daemon.tools.mcp import mcp_tools
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.exchange import stored_reply
from repomaster.shared.marks import ERASED, erasure_key
from repomaster.shared.messages import Message, fields_of
from repomaster.shared.protocol.events import Working
from repomaster.shared.protocol.turn import Answer, Ask, unanswered
from repomaster.shared.tokens import describe_usage, describe_window

_log = logging.getLogger(__name__)


class RunningTurn:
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
        session.record(Ended("complete", answer["usage"], window=answer["window"]))
        await session.sync()
        return answer

    def _result(self, agent: Agent, status: str, error: str | None) -> Answer:
        task = self._task
        total = self.tokens_before + agent.meter.usage + usage.of_compactions(task.session_journal)
        answer = unanswered(self._request, error)
        answer |= {
            "answer": self._speech.text,
            "status": status,
            "sources": agent.sources,
            "usage": asdict(agent.meter.usage),
            "session_usage": asdict(total),
            "window": agent.meter.window,
            "session": task.question.get("session") if task.keeps_history else None,
        }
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
        reply["tokens"] = usage.as_field(self.tokens_before + agent.meter.usage, agent.meter.window)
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
