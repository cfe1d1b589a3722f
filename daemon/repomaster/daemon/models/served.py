"""A model behind an HTTP endpoint: one call, with its retries and rewordings."""

import asyncio
import contextlib
import random
from collections.abc import Callable
from dataclasses import replace

from repomaster.daemon.models import carried, endings
from repomaster.daemon.models.advice import address, explain, quote
from repomaster.daemon.models.faults import Fault, Kind, blames_an_image, overflow_sizes
from repomaster.daemon.models.formats import FORMATS
from repomaster.daemon.models.formats.draft import Draft
from repomaster.daemon.models.formats.fields import objects_at, text_at
from repomaster.daemon.models.formats.wire_format import WireFormat
from repomaster.daemon.models.protocol import (
    ChatMessage,
    ContextOverflow,
    ModelError,
    Policy,
    Prompt,
    PromptRefused,
    Reply,
    ToolSpec,
    ToolsRefused,
)
from repomaster.daemon.models.transport.pool import Server
from repomaster.daemon.models.usage import UsageLedger
from repomaster.daemon.models.windows import CHARS_PER_TOKEN, Windows, chars_in, prompt_size
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.settings import ModelChoice

HISTORY_CHARS = 24_000
BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0)
_LONGEST_WAIT = 60.0
_MAX_REWORDINGS = 8


class ServedModel:
    """Lives for one turn. `wire_format` overrules the one that the server is thought to speak."""

    def __init__(
        self,
        choice: ModelChoice,
        server: Server,
        windows: Windows,
        ledger: UsageLedger,
        wire_format: WireFormat | None = None,
    ) -> None:
        self._choice, self._windows, self._ledger = choice, windows, ledger
        self._endpoint, self._quirks = server.endpoint, server.quirks_of(choice)
        self._fixed_format = wire_format
        self._shrunk = self._told_of_images = False
        self.label = choice.label
        self.policy = Policy()
        self.prompt_chars = windows.prompt_chars(choice)

    @property
    def uses_tools(self) -> bool:
        return self._choice.tools is not False and "tools" not in self._quirks.refused

    @property
    def history_chars(self) -> int:
        return min(HISTORY_CHARS, self.prompt_chars // 2)

    @property
    def _format(self) -> WireFormat:
        return self._fixed_format or FORMATS[self._quirks.api]

    async def survey(self) -> None:
        """Ask once what the model takes, so that even its first question goes down the right path."""
        if self._format.lacks and not self._quirks.surveyed:
            with contextlib.suppress(Fault):  # the question itself will meet the same fault, and explain it
                self._quirks.refused |= await self._format.lacks(self._endpoint, self._choice.name)
                self._quirks.surveyed = True

    async def complete(self, prompt: Prompt, on_text: Callable[[str], None], reporter: Reporter) -> Reply:
        choice, quirks = self._choice, self._quirks
        if not quirks.surveyed and carried.has_new_images(prompt.messages):
            quirks.refused.discard("images")  # the server may have been restarted with a model that can see
        try:
            sent, draft = await self._stream(prompt, on_text, reporter)
            message = endings.whole_message(draft, sent, choice)
        except Fault as fault:
            if fault.kind is Kind.OVERFLOW:
                await self._shrink(fault, prompt)
                raise ContextOverflow(explain(fault, choice)) from None
            raise await self._error(fault, prompt) from None
        quirks.starts_in_reasoning = draft.started_in_reasoning
        if self._shrunk:  # only now is the guess known to be good
            self._shrunk = False
            await self._windows.remember(choice, self.prompt_chars)
        if draft.may_truncate and not quirks.warned and not prompt.background:
            quirks.warned = True
            reporter.notice(
                "This server is Ollama, which cuts a long prompt silently at this address; "
                f"use -m ollama:{choice.name} instead."
            )
        return Reply(carried.stamped(message, sent, choice, quirks), draft.usage)

    async def check(self, tools: list[ToolSpec]) -> str:
        """Ask for a word as a question would, with tools: a list of models proves neither key nor credit."""
        messages = [ChatMessage("system", "Be brief."), ChatMessage("user", "Reply with the word OK.")]
        prompt = Prompt(messages, tools if self.uses_tools else (), max_tokens=16, background=True)
        try:
            _, draft = await self._stream(prompt, lambda text: None, Silent())
            if not (draft.shown or draft.finish):
                raise Fault(Kind.WRONG_ADDRESS, "an empty reply")
        except ToolsRefused:
            return await self.check([])
        except Fault as fault:
            raise await self._error(fault, prompt) from None
        without = "" if self.uses_tools else ", but takes no tools, so it cannot run commands or edit files"
        return f"{self.label} answers at {address(self._choice.base_url)}{without}"

    async def list_models(self) -> list[str]:
        """The names that the server offers. Raises a Fault."""
        listed = await self._endpoint.fetch(self._format.list_models(self._choice))
        names = [text_at(entry, "id") for entry in objects_at(listed, "data")]
        names = [name.removeprefix("models/").removesuffix(":latest") for name in names]  # Gemini, Ollama
        return [name for name in names if name and name.isprintable()]

    async def _stream(
        self, prompt: Prompt, on_text: Callable[[str], None], reporter: Reporter
    ) -> tuple[Prompt, Draft]:
        """The prompt as it was sent in the end, and what came back."""
        quirks, retries, rewordings = self._quirks, 0, 0
        while True:
            self._check_images(prompt, reporter)
            sent = carried.adapted(self._within_limits(prompt), self._choice, quirks)
            request = self._format.request(self._choice, sent, quirks)
            draft = self._format.draft(sent, on_text, reporter, quirks.starts_in_reasoning)
            try:
                await self._endpoint.stream(request, draft, self._choice.timeout)
                return sent, draft
            except Fault as fault:
                if draft.shown:  # a second attempt would repeat what the user has read
                    fault.kind = Kind.REJECTED if fault.kind is Kind.OVERFLOW else fault.kind
                    raise
                if tool := quirks.drop_tool(fault, sent):
                    said = quote(fault, self._choice)
                    reporter.notice(
                        f"{self.label} does not accept the tool {tool.name}{said}; asking without it."
                    )
                    continue
                refused = set(quirks.refused)
                if rewordings < _MAX_REWORDINGS and quirks.learn(fault, sent, request.body or {}):
                    rewordings += 1
                    for name in (quirks.refused - refused) & {"tools", "temperature"}:
                        reporter.notice(f"{self.label} does not accept `{name}`; asking without.")
                    if sent.effort in quirks.refused_efforts:
                        reporter.notice(
                            f"{self.label} does not accept the effort `{sent.effort}`; asking without."
                        )
                    if "tools" in quirks.refused - refused:
                        raise ToolsRefused(f"{self.label} does not accept tools.") from None
                    continue
                if any(message.images for message in sent.messages) and blames_an_image(fault):
                    fault.kind = Kind.BAD_IMAGE
                await self._back_off(fault, retries, prompt, reporter)
                retries += 1
            finally:
                if draft.shown or draft.finish:  # an answer that was cut off is paid for too
                    self._ledger.add(self.label, draft.usage)

    def _check_images(self, prompt: Prompt, reporter: Reporter) -> None:
        if "images" not in self._quirks.refused or not any(message.images for message in prompt.messages):
            return
        if carried.has_new_images(prompt.messages):
            raise Fault(Kind.BLIND)
        if not self._told_of_images:
            self._told_of_images = True
            reporter.notice(f"{self.label} cannot see images, so those of earlier questions are left out.")

    def _within_limits(self, prompt: Prompt) -> Prompt:
        caps = [cap for cap in (prompt.max_tokens, self._choice.max_tokens) if cap]
        cap = min(caps, default=self._format.default_max_tokens)
        tools = [tool for tool in prompt.tools if tool not in self._quirks.refused_tools]
        effort = self._choice.reasoning_effort
        # Long reasoning would use up the small cap of a summary or a check.
        is_wasted = prompt.background and effort not in ("none", "minimal", "low")
        return replace(
            prompt,
            effort="" if is_wasted or effort in self._quirks.refused_efforts else effort,
            max_tokens=min(cap, self._quirks.max_tokens or cap),
            tools=() if "tools" in self._quirks.refused else tools,
            schema=None if prompt.schema == self._quirks.refused_schema else prompt.schema,
        )

    async def _back_off(self, fault: Fault, retries: int, prompt: Prompt, reporter: Reporter) -> None:
        """Wait before the next attempt, or raise the fault when there should be none."""
        if fault.kind is Kind.DROPPED and not retries:
            return  # most likely the server closed an idle connection just as we reused it
        if (
            fault.kind not in (Kind.BUSY, Kind.DROPPED)
            or prompt.background
            or retries == len(BACKOFF_SECONDS)
            or fault.wait > _LONGEST_WAIT
        ):
            raise fault
        wait = fault.wait if fault.wait > 0 else BACKOFF_SECONDS[retries] * random.uniform(0.75, 1)
        count = f"{retries + 1} of {len(BACKOFF_SECONDS)}"
        reporter.notice(
            f"{self.label} failed{quote(fault, self._choice)}; retrying in {wait:.1f} s ({count})."
        )
        await asyncio.sleep(wait)

    async def _shrink(self, fault: Fault, prompt: Prompt) -> None:
        size = prompt_size(prompt)
        window, tokens = overflow_sizes(fault)
        if self._format.window and not window:
            with contextlib.suppress(Fault):  # halving finds the window too, only more slowly
                window = await self._format.window(self._endpoint, self._choice.name)
        limit = size // 2
        if window:
            density = size / tokens if tokens else CHARS_PER_TOKEN
            if chars_in(window, density) < size:
                limit = chars_in(window, density)
            # One dense text, such as base64, must not set the limit for the prose that follows it.
            await self._windows.remember(self._choice, chars_in(window, max(density, CHARS_PER_TOKEN)))
        self.prompt_chars = min(self.prompt_chars, limit)
        self._shrunk = True

    async def _error(self, fault: Fault, prompt: Prompt) -> ModelError:
        models: list[str] = []
        if fault.kind is Kind.UNKNOWN_MODEL or fault.status == 404:
            with contextlib.suppress(Fault):  # the list only improves this error's message
                models = await self.list_models()
            if models and self._choice.name not in models:
                fault.kind = Kind.UNKNOWN_MODEL
        message = explain(fault, self._choice, models)
        if fault.kind in (Kind.BAD_IMAGE, Kind.FILTERED):
            return PromptRefused(message, "image" if fault.kind is Kind.BAD_IMAGE else "text")
        # A server that an image brings down at every attempt cannot say so.
        has_crashed = fault.kind is Kind.DROPPED or fault.status in (500, 502)
        has_images = any(each.images for each in prompt.messages)
        is_refusal = (fault.kind is Kind.REJECTED and fault.status) or (has_crashed and has_images)
        return PromptRefused(message, "unknown") if is_refusal else ModelError(message)
