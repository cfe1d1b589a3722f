"""The agent: ask the model, run the tools that it calls, and go round until it answers."""

import asyncio
import contextlib
import itertools
import time
from dataclasses import replace

from repomaster.daemon.agents import closing, grounded, modes
from repomaster.daemon.agents.prompting import Recollect, assemble, shorten, size, trim
from repomaster.daemon.models.alternation import alternate
from repomaster.daemon.models.protocol import (
    ChatMessage,
    ContextOverflow,
    Model,
    ModelError,
    Prompt,
    ToolCall,
    ToolsRefused,
)
from repomaster.daemon.tools import Task, Tool
from repomaster.shared.errors import RepoMasterError, did_you_mean
from repomaster.shared.report import Silent

_MAX_OUTPUT_CHARS = 24_000  # of one tool call
_MAX_STEPS_CHARS = 200_000  # of all tool output in a request, however large the window
_MAX_CALLS = 16  # in one reply
_LAST_STEP = "\n\n[No tool calls are left. Answer now with what you have, and say what remains undone.]"


class Agent:
    def __init__(self, mode: str, task: Task, model: Model, recollect: Recollect) -> None:
        self._name, self._mode = mode, modes.MODES[mode]
        self._task, self._model, self._recollect = task, model, recollect
        self._history_chars = task.settings.history_chars or model.history_chars
        self._tools: dict[str, Tool] = {}
        self._system = self._question = ""
        self._opening: list[ChatMessage] = []
        self._steps: list[ChatMessage] = []

    async def first_prompt(self) -> Prompt:
        await self._prepare(self._model.uses_tools, self._model.prompt_chars)
        return await self._prompt(self._model.prompt_chars)

    async def run(self) -> None:
        """The answer collects in the task. Raises when it is not complete."""
        await self._prepare(self._model.uses_tools, self._model.prompt_chars)
        try:
            await self._work()
        except RepoMasterError:
            closing.list_files(self._task)
            raise
        await closing.close(self._task, self._mode.researches)

    async def read_ahead(self, recollect: Recollect) -> None:
        """After `run`: have a slow model read the start of the next prompt, while the user reads the answer."""
        room = self._model.prompt_chars - self._tool_chars - len(self._system)
        upcoming = assemble(self._system, await recollect(min(self._history_chars, room)), "?")
        if upcoming[:-1] == [*self._opening, *self._steps, ChatMessage("assistant", self._task.answer)]:
            return  # it holds just that
        tools = [tool.spec for tool in self._tools.values()]
        prompt = Prompt(alternate(upcoming), tools, max_tokens=1, background=True)
        with contextlib.suppress(ModelError):  # one token is always a cut answer, and a question displaces it
            await self._model.complete(prompt, lambda text: None, Silent())

    async def _prepare(self, with_tools: bool, room: int) -> None:
        mode, task = self._mode, self._task
        if mode.researches and not task.settings.web.enabled:
            raise RepoMasterError(
                "deepsearch needs the web, which REPOMASTER_WEB or config.toml has turned off."
            )
        self._opening, self._steps = [], []
        self._system = modes.system_prompt(mode, task, with_tools)
        if with_tools:
            self._tools = {tool.spec.name: tool for tool in modes.offered_tools(mode, task)}
            self._question = modes.with_pointers(task)
        else:
            self._tools = {}
            self._question = await grounded.ground(self._name, task, self._model, room)

    async def _work(self) -> None:
        limits = self._task.settings.limits
        steps = max(1, min(limits.steps, self._mode.max_steps or limits.steps))
        deadline = time.monotonic() + limits.seconds
        for step in itertools.count(1):
            reply = await self._complete()
            if not reply.tool_calls:
                return
            if step >= steps:
                raise RepoMasterError(f"Stopped after {steps} steps; ask it to go on, or raise limits.steps.")
            if time.monotonic() > deadline:
                raise RepoMasterError(
                    f"Stopped after {limits.seconds:g} s; ask it to go on, or raise limits.seconds."
                )
            self._task.next_step()
            results = await self._run_tools(reply.tool_calls)
            if step == steps - 1:
                results[-1] = replace(results[-1], content=results[-1].content + _LAST_STEP)
            self._steps += [reply, *results]

    async def _complete(self) -> ChatMessage:
        task, room, refused = self._task, self._model.prompt_chars, None
        # A model that never stops talking never stalls. The embedded one may first have to be downloaded.
        patience = None if task.settings.model.provider == "local" else task.settings.limits.seconds
        while True:
            prompt = await self._prompt(room)
            if refused is not None and size(prompt.messages) >= refused:
                what = "The task has grown" if self._steps else "The question alone is"
                raise RepoMasterError(
                    f"{what} too long for {self._model.label} ({refused:,} characters); "
                    "send less, or use a model with a larger context window."
                )
            task.client.progress("Thinking")
            try:
                async with asyncio.timeout(patience):
                    reply = await self._model.complete(prompt, task.say, task.client)
            except ContextOverflow:
                refused = size(prompt.messages)
                room = min(self._model.prompt_chars, self._tool_chars + refused * 3 // 4)
                if not self._tools and len(self._question) - len(task.question) > room // 2:
                    await self._prepare(False, room)  # fewer passages
            except ToolsRefused:
                await self._prepare(False, room)
            except TimeoutError:
                raise RepoMasterError(
                    f"The answer did not end within {task.settings.limits.seconds:g} s (limits.seconds)."
                ) from None
            else:
                task.usage += reply.usage
                return reply.message

    @property
    def _tool_chars(self) -> int:
        return sum(tool.chars for tool in self._tools.values())

    async def _prompt(self, room: int) -> Prompt:
        room -= self._tool_chars
        free = room - len(self._system) - len(self._question)
        # The steps may take up to two thirds of what is free before the history keeps the rest.
        for_steps = min(size(self._steps), free * 2 // 3)
        if not self._opening or size(self._opening) + for_steps > room:
            context = await self._recollect(min(self._history_chars, free - for_steps))
            self._opening = assemble(self._system, context, self._question)
        limit = min(room - size(self._opening), _MAX_STEPS_CHARS)
        if size(self._steps) > limit:
            self._steps = trim(self._steps, limit)
        return Prompt(alternate([*self._opening, *self._steps]), [tool.spec for tool in self._tools.values()])

    async def _run_tools(self, calls: tuple[ToolCall, ...]) -> list[ChatMessage]:
        allowed = calls[:_MAX_CALLS]
        # Once local files were read a fetch may need approval, and the user is asked one thing at a time.
        together = all(call.name in self._tools and self._tools[call.name].concurrent for call in allowed)
        if together and not self._task.read_local:
            outputs = await asyncio.gather(*map(self._run_tool, allowed))
        else:
            outputs = [await self._run_tool(call) for call in allowed]
        outputs += [f"Error: at most {_MAX_CALLS} calls run in one step."] * (len(calls) - len(allowed))
        return [
            ChatMessage("tool", shorten(output, _MAX_OUTPUT_CHARS), tool_call_id=call.id)
            for call, output in zip(calls, outputs, strict=True)
        ]

    async def _run_tool(self, call: ToolCall) -> str:
        if call.name not in self._tools:
            return f"Error: there is no tool named {call.name!r}. {did_you_mean(call.name, self._tools)}"
        return await self._tools[call.name].call(self._task, call.arguments)
