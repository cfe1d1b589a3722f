"""One turn: store the question, run the mode's agent, store the answer however it ended."""

import asyncio
import logging
import time
from dataclasses import asdict
from typing import Any

from repomaster.daemon.agents import Agent, Recollect
from repomaster.daemon.call import Call
from repomaster.daemon.conversations import Conversation
from repomaster.daemon.memory import Context
from repomaster.daemon.models.protocol import Model
from repomaster.daemon.services import Services
from repomaster.daemon.tools import Task
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.exchange import is_question_of, stored_question, stored_reply
from repomaster.shared.messages import Message, check_mode, check_size, split_repository_task
from repomaster.shared.protocol.turn import Answer, Ask
from repomaster.shared.report import Reporter, Silent

# Stands between a question that got no answer and the next one, which a model would take for one question.
_NO_ANSWER: Message = {"role": "assistant", "content": "(no answer)"}
_GAP_SEARCH = 40  # messages
_MAX_GAPS = 3  # more than this is a history of notes rather than of failures

_log = logging.getLogger(__name__)


async def ask(request: Ask, call: Call, services: Services) -> Answer | dict[str, Any]:
    check_mode(request.address.mode)
    check_size(request.question)
    if not request.question.strip():
        raise UsageError("The question is empty.")
    turn = _Turn(request, call, services)
    if request.dry_run:
        async with services.conversations.reading(request.address) as conversation:
            return await turn.preview(conversation, await conversation.read(call) if request.history else [])
    if not request.history:
        return await turn.answer(None, [])
    async with services.conversations.writing(request.address, call) as conversation:
        return await turn.answer_and_store(conversation)


class _Turn:
    def __init__(self, request: Ask, call: Call, services: Services) -> None:
        self._request, self._call, self._services = request, call, services
        self._task = Task(
            request.question.strip(), request.place, request.settings, call, services.repositories
        )
        self._is_slow = request.settings.model.provider == "local"
        self._opened: tuple[Model, Agent] | None = None

    async def preview(self, conversation: Conversation, earlier: list[Message]) -> dict[str, Any]:
        prompt = await (await self._agent(conversation, earlier)).first_prompt()
        return {
            "model": self._request.settings.model.label,
            "messages": [{"role": message.role, "content": message.content} for message in prompt.messages],
            "tools": [tool.name for tool in prompt.tools],
        }

    async def answer_and_store(self, conversation: Conversation) -> Answer:
        if self._request.retry:
            messages = await conversation.read(self._call)
            at = max((n for n, message in enumerate(messages) if message["role"] == "user"), default=None)
            if at is None or not is_question_of(messages[at], self._request):
                raise RepoMasterError("The conversation has moved on meanwhile, so nothing was asked again.")
        else:
            messages = await conversation.append([stored_question(self._request)], self._call)
            at = len(messages) - 1
        superseded = [
            message for message in messages[at + 1 :] if message.get("status", "complete") != "complete"
        ]
        del messages[at:]

        self._mention_change_of_repository(messages)
        answer = await self.answer(conversation, messages)

        if reply := stored_reply(answer, self._task.records):
            messages = await conversation.append([reply], self._call)
            if superseded and answer["status"] == "complete":
                await conversation.rewrite(lambda held: [m for m in held if m not in superseded], self._call)
                messages = await conversation.read(self._call)
            self._prepare_next_turn(conversation, messages, answer["status"] == "complete")
        return answer

    async def answer(self, conversation: Conversation | None, earlier: list[Message]) -> Answer:
        """Never raises: whatever arrived before a failure or a cancellation is part of the result."""
        started, address, task = time.monotonic(), self._request.address, self._task
        status, error = "complete", None
        try:
            await (await self._agent(conversation, earlier)).run()
        except asyncio.CancelledError:
            status, error = "interrupted", self._call.cancelled_because
        except (RepoMasterError, OSError) as failure:
            status, error = "incomplete" if task.answer else "failed", str(failure)
        except Exception as bug:
            _log.exception("A turn failed")
            status = "incomplete" if task.answer else "failed"
            error = f"Internal error ({type(bug).__name__}); see `repomaster daemon logs`."
        label = self._services.last_model = self._request.settings.model.label
        _log.info("Turn %s in %.2f s: %s, %s", status, time.monotonic() - started, address.mode, label)
        return Answer(
            answer=task.answer,
            status=status,
            error=error,
            mode=address.mode,
            conversation=address.name if conversation else None,
            model=label,
            sources=task.sources,
            usage=asdict(task.usage),
            files=list(task.files),
        )

    async def _agent(self, conversation: Conversation | None, earlier: list[Message]) -> Agent:
        settings = self._request.settings
        model = await self._services.models.open(settings.model, settings.network, self._call)
        self._task.previous_question = _last_question(earlier)
        recollect = self._recollect(conversation, earlier, self._task.question, self._call)
        agent = Agent(self._request.address.mode, self._task, model, recollect)
        self._opened = model, agent
        return agent

    def _prepare_next_turn(self, conversation: Conversation, messages: list[Message], complete: bool) -> None:
        if self._opened:
            model, agent = self._opened
            if self._is_slow and complete:  # after Ctrl-C, the user wants the processor back
                conversation.memory.read_ahead(
                    agent.read_ahead(self._recollect(conversation, messages, "", Silent()))
                )
            conversation.memory.after_turn(messages, self._request.settings, model, self._call)

    def _recollect(
        self, conversation: Conversation | None, earlier: list[Message], question: str, reporter: Reporter
    ) -> Recollect:
        settings = self._request.settings

        async def recollect(budget: int) -> Context:
            gaps = _unanswered(earlier[-_GAP_SEARCH:])
            budget -= len(_NO_ANSWER["content"]) * len(gaps)
            if conversation is None or not earlier or budget <= 0:
                return Context("", [], "")
            found = await conversation.memory.context(
                earlier, question, budget, settings, reporter, steady=self._is_slow
            )
            recent = list(found.recent)
            for at in reversed(_unanswered(recent)[-len(gaps) :] if gaps else []):
                recent.insert(at + 1, _NO_ANSWER)
            return Context(found.summary, recent, found.recalled)

        return recollect

    def _mention_change_of_repository(self, earlier: list[Message]) -> None:
        before, place = split_repository_task(_last_question(earlier))[1], self._request.place
        if before and before != (place.repository or place.folder):
            self._call.notice(f"Working in {place.folder}; the last question was about {before} (--repo).")


def _last_question(messages: list[Message]) -> str:
    return next((message["content"] for message in reversed(messages) if message["role"] == "user"), "")


def _unanswered(messages: list[Message]) -> list[int]:
    """The places of the questions that no answer follows."""
    roles = [*(message["role"] for message in messages), "user"]
    gaps = [at for at in range(len(messages)) if roles[at] == roles[at + 1] == "user"]
    return gaps if len(gaps) <= _MAX_GAPS else [at for at in gaps if at == len(messages) - 1]
