"""The agent: ask the model, run the tools that it calls, and go round until it answers."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from repomaster.daemon.agents import closing, grounded, history, modes, steps, structured
from repomaster.daemon.agents.limits import LAST_STEP, Allowance
from repomaster.daemon.agents.prompting import Prompter, SummaryRequest
from repomaster.daemon.agents.refusals import Refusals
from repomaster.daemon.agents.speech import Speech
from repomaster.daemon.agents.usage import Meter
from repomaster.daemon.journal import progress
from repomaster.daemon.journal.events import Call, Noted, Replied, Summarized
from repomaster.daemon.models.formats.markup import after_unopened_block
from repomaster.daemon.models.protocol import (
    ChatMessage,
    ContextOverflow,
    Image,
    Model,
    ModelError,
    Prompt,
    PromptRefused,
    Reply,
    ToolsRefused,
)
from repomaster.daemon.sessions import SessionMessages
from repomaster.daemon.tools import Task, Tool, running
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.exchange import typed_text
from repomaster.shared.messages import clip
from repomaster.shared.protocol.events import GoOn, ReadTyped
from repomaster.shared.protocol.turn import Ask, Decision, Typed
from repomaster.shared.report import Silent
from repomaster.shared.tokens import describe_window
from repomaster.shared.work import SAID_MEANWHILE


class Agent:
    """One attempt at a turn. It goes on from whatever the task's journal holds."""

    def __init__(
        self, request: Ask, task: Task, earlier: SessionMessages, images: tuple[Image, ...], speech: Speech
    ) -> None:
        self._request, self._task, self._earlier, self._images = request, task, earlier, images
        self._mode, self._speech = modes.MODES[request.address.mode], speech
        self._tools: dict[str, Tool] = {}
        self._passages: list[dict[str, Any]] = []  # what a model without tools was given
        self._prompter: Prompter | None = None
        self._refusals = Refusals(task, task.settings.model.label)
        self.meter = Meter()
        self.sources: list[dict[str, Any]] = []
        self.at_limit = False

    @property
    def recalled(self) -> list[dict[str, Any]]:
        return self._prompter.recalled if self._prompter else []

    async def first_prompt(self, model: Model, further_tools: Sequence[Tool]) -> Prompt:
        prompter = await self._prepare(model, further_tools, model.uses_tools, model.prompt_chars)
        return await prompter.prompt(model.prompt_chars)

    async def run(self, model: Model, further_tools: Sequence[Tool]) -> None:
        """The answer collects in the speech. Raises when it is not complete."""
        await self._prepare(model, further_tools, model.uses_tools, model.prompt_chars)
        schema = self._request.schema
        try:
            reply = await self._work(model)
            if schema is not None:
                self._speech.say(await self._valid_json(model, reply, schema))
                return
        except RepoMasterError:
            if schema is None:
                closing.list_files(self._task, self._speech)
            raise
        self.sources = await closing.add_sources(
            self._task, self._speech, self._passages, self._mode.researches
        )
        closing.list_files(self._task, self._speech)
        closing.require_research(self._task, self._mode.researches)

    async def compact(self, model: Model, further_tools: Sequence[Tool]) -> None:
        """Have the model summarise the session. Later prompts hold that in place of its messages so far."""
        prompter = await self._prepare(model, further_tools, model.uses_tools, model.prompt_chars)
        text = await self._summary(model, request := await prompter.session_summary(model.prompt_chars))
        self._task.session_journal.record(
            Summarized(text, last_message=self._earlier[-1]["id"], quotes=request.quotes)
        )
        self._speech.say(text)
        self.meter.estimate(await self.first_prompt(model, further_tools))

    async def read_ahead(self, model: Model, messages: SessionMessages) -> None:
        """After `run`: have a slow model read the start of the next prompt, while the user reads the answer."""
        if self._prompter and (prompt := await self._prompter.next_opening(messages)):
            # One token is always a cut answer, and a question displaces it.
            with contextlib.suppress(ModelError):
                await model.complete(prompt, lambda text: None, Silent())

    async def _prepare(
        self, model: Model, further_tools: Sequence[Tool], with_tools: bool, room: int
    ) -> Prompter:
        mode, task = self._mode, self._task
        if mode.researches and not task.settings.web.enabled:
            raise RepoMasterError(
                "deepsearch needs the web, which REPOMASTER_WEB or config.toml has turned off."
            )
        tools = [*modes.offered_tools(mode, task), *further_tools] if with_tools else []
        self._tools = {tool.spec.name: tool for tool in tools}
        if with_tools or self._request.compact:
            question = history.with_pointers(task.question)
        else:
            previous = next((typed_text(m) for m in reversed(self._earlier) if m["role"] == "user"), "")
            question, self._passages = await grounded.ground(task, model, room, previous)
        if self._request.schema is not None:
            question = f"{question}\n\n{structured.instruction(self._request.schema)}"
        self._prompter = Prompter(
            mode, task, model, tools, self._earlier, question, self._images, self._refusals
        )
        return self._prompter

    async def _work(self, model: Model) -> ChatMessage:
        task, configured = self._task, self._task.settings.limits.steps
        most = max(1, min(configured, self._mode.max_steps or configured))
        may_ask = self._request.client.has_terminal and most == configured
        allowance, last_step = Allowance(task, most), [ChatMessage("user", LAST_STEP)]
        await self._settle_open_calls(model)
        while True:
            allowance.step += 1
            self.at_limit = 1 < most == allowance.step and not may_ask
            reply = await self._complete(model, last_step if self.at_limit else [])
            limit = allowance.reached
            if not reply.tool_calls:
                if self.at_limit:
                    task.client.notice(f"It answered at the limit of {limit}; `repomaster resume` goes on.")
                return reply
            calls = await self._record(reply)
            if limit:
                if not (may_ask and await self._user_lets_it_go_on(limit, calls)):
                    break
                allowance = Allowance(task, most)
            await self._take_step(progress.open_calls(task.journal))
            allowance.warn_if_near()
            await self._summarize_if_due(model)
        self.at_limit = True
        running.skip(task, calls, "Not run: the turn had reached its limit. Call it again if you go on.")
        await self._complete(model, last_step, must_answer=True)
        raise RepoMasterError(f"Stopped after {limit}; `repomaster resume` goes on.")

    async def _user_lets_it_go_on(self, limit: str, calls: Sequence[Call]) -> bool:
        decision = await self._task.client.request(GoOn(limit), Decision)
        if decision.text:
            running.skip(self._task, calls, "Not run, because the user said what to do instead.")
            await self._note_typed(decision.text)
        return decision.verdict == "allowed" or bool(decision.text)

    async def _summarize_if_due(self, model: Model) -> None:
        assert self._prompter
        if not (request := await self._prompter.steps_summary(self.meter.room(model))):
            return
        try:
            text = await self._summary(model, request)
        except ModelError as error:
            self._task.client.notice(f"Going on with a line for each early step, and no summary: {error}")
            return
        self._task.journal.record(Summarized(text, last_call=request.last_call, quotes=request.quotes))
        self._task.client.step(f"Summarised the first {request.last_call} steps, to make room")
        await self._task.save()

    async def _summary(self, model: Model, request: SummaryRequest) -> str:
        self._task.client.progress("Summarising")
        reply = await self._ask(model, request.prompt, lambda chunk: None)
        if reply.message.tool_calls:
            raise ModelError(f"{model.label} called a tool when it was asked for a summary.")
        return clip(reply.message.content.strip(), request.most_chars)

    async def _settle_open_calls(self, model: Model) -> None:
        """What an earlier attempt left. A call that had begun is never run again, nor are those after it."""
        task = self._task
        calls, started = progress.open_calls(task.journal), progress.started(task.journal)
        if not calls:
            return
        undone = any(note.kind == "undo" for note in task.journal.of(Noted))
        if (
            self._request.resume
            and self._tools
            and not undone
            and started.isdisjoint(c.number for c in calls)
        ):
            assert self._prompter
            await self._prompter.prompt(model.prompt_chars)  # approval depends on what the prompt holds
            await self._take_step(calls)
            return
        for call in calls:
            running.skip(task, [call], steps.INTERRUPTED if call.number in started else steps.NOT_RUN)

    async def _record(self, reply: ChatMessage) -> Sequence[Call]:
        journal = self._task.journal
        numbered = enumerate(reply.tool_calls, len(progress.calls(journal)) + 1)
        calls = tuple(
            Call(number, call.id, call.name, call.arguments, call.echo) for number, call in numbered
        )
        journal.record(Replied(reply.content, calls, reply.echo))
        await self._task.save()
        self._speech.next_step()
        return progress.open_calls(journal)

    async def _take_step(self, calls: Sequence[Call]) -> None:
        task = self._task
        await running.run_calls(task, self._tools, calls)
        assert self._prompter
        self._prompter.note_further_rules()
        if self._request.steerable:
            await self._note_typed((await task.client.request(ReadTyped(), Typed)).text.strip())

    async def _note_typed(self, typed: str) -> None:
        if typed:
            self._task.journal.record(Noted(f"{SAID_MEANWHILE} {typed}", "typed"))
            await self._task.save()

    async def _valid_json(self, model: Model, reply: ChatMessage, schema: dict[str, Any]) -> str:
        try:
            return await structured.json_in(reply.content, schema)
        except structured.WrongShape as fault:
            self._task.client.notice(f"The answer does not fit the schema: {fault}. Asking once more.")
            correction = ChatMessage("user", f"That does not fit the schema: {fault}. Give the JSON again.")
        reply = await self._complete(model, [reply, correction], must_answer=True)
        try:
            return await structured.json_in(reply.content, schema)
        except structured.WrongShape as fault:
            raise RepoMasterError(f"The answer does not fit the schema: {fault}.") from None

    async def _complete(
        self, model: Model, ending: Sequence[ChatMessage], must_answer: bool = False
    ) -> ChatMessage:
        task, room, refused = self._task, self.meter.room(model), None
        streamed: list[str] = []

        def show(chunk: str) -> None:
            if self._request.schema is None:  # or it is shown only once it is known to fit
                streamed.append(chunk)
                self._speech.say(chunk)

        while True:
            assert self._prompter
            prompt = await self._prompter.prompt(room, ending)
            if refused is not None and steps.size(prompt.messages) >= refused:
                what = "The task has grown" if task.journal.of(Replied) else "The question alone is"
                raise RepoMasterError(
                    f"{what} too long for {model.label} ({refused:,} characters); "
                    "send less, or use a model with a larger context window."
                )
            prompt = replace(prompt, must_answer=must_answer, schema=self._request.schema)
            task.client.progress(
                f"Thinking ({describe_window(self.meter.window)})"
                if self.meter.window["used"]
                else "Thinking"
            )
            try:
                with self._cut_reasoning_dropped(streamed):
                    reply = await self._ask(model, prompt, show)
            except ContextOverflow:
                refused = steps.size(prompt.messages)
                room = min(model.prompt_chars, self._prompter.tool_chars + refused * 3 // 4)
                if (
                    not self._tools
                    and len(self._prompter.question) - len(task.question["content"]) > room // 2
                ):
                    await self._prepare(model, (), False, room)  # fewer passages
            except ToolsRefused:
                await self._prepare(model, (), False, room)
            except PromptRefused as refusal:
                if streamed:
                    raise
                if not self._refusals.leave_out_more(refusal, has_recalled=bool(self.recalled)):
                    self._refusals.refused(refusal)
                    raise
                refused = None
            else:
                self._refusals.accepted()
                if streamed:
                    self._speech.correct("".join(streamed), reply.message.content)
                return reply.message

    async def _ask(self, model: Model, prompt: Prompt, show: Callable[[str], None]) -> Reply:
        """One call, counted."""
        seconds = self._task.settings.limits.seconds
        try:  # a model that never stops talking never stalls
            async with asyncio.timeout(seconds if model.policy.timed else None):
                reply = await model.complete(prompt, show, self._task.client)
        except TimeoutError:
            raise ModelError(f"The answer did not end within {seconds:g} s (limits.seconds).") from None
        self.meter.count(model, prompt, reply.usage)
        return reply

    @contextlib.contextmanager
    def _cut_reasoning_dropped(self, streamed: list[str]) -> Iterator[None]:
        """A reply that breaks off never says which part of its text was reasoning."""
        try:
            yield
        except BaseException:
            said = "".join(streamed)
            if (rest := after_unopened_block(said, self._task.question["content"])) is not None:
                self._speech.correct(said, rest)
            raise
