"""A model behind an HTTP endpoint: one call, its retries, and an honest verdict on how it ended."""

import asyncio
import contextlib
import random
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from repomaster.daemon.models.advice import RETRY, address, explain, quote
from repomaster.daemon.models.dialect import Dialect
from repomaster.daemon.models.draft import Draft
from repomaster.daemon.models.faults import Fault, Kind, overflow_sizes
from repomaster.daemon.models.protocol import (
    ChatMessage,
    ContextOverflow,
    ModelError,
    Policy,
    Prompt,
    Reply,
    ToolsRefused,
)
from repomaster.daemon.models.quirks import Quirks
from repomaster.daemon.models.windows import CHARS_PER_TOKEN, Windows, chars_in, prompt_size
from repomaster.shared.report import Reporter, Silent
from repomaster.shared.settings import ModelChoice

if TYPE_CHECKING:
    from repomaster.daemon.models.endpoint import Endpoint

HISTORY_CHARS = 24_000
BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0)
_LONGEST_WAIT = 60.0
_MAX_REWORDINGS = 6
_FITS_ANY_WINDOW = 4000  # characters

_LENGTH = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_FILTERED = {"content_filter", "refusal", "safety", "recitation", "prohibited_content", "blocklist", "spii"}
_COMPLETE = {"", "stop", "end_turn", "stop_sequence", "tool_calls", "tool_use", "function_call"}
_COMPLETE |= {"eos", "eos_token", "end", "complete", "completed", "tool_call"}


class ServedModel:
    """Lives for one turn. The endpoint, the quirks and the windows outlive it."""

    def __init__(
        self, choice: ModelChoice, dialect: Dialect, endpoint: "Endpoint", quirks: Quirks, windows: Windows
    ) -> None:
        self._choice = choice
        self._dialect = dialect
        self._endpoint = endpoint
        self._quirks = quirks
        self._windows = windows
        self._shrunk = False
        self.label = choice.label
        self.policy = Policy()
        self.prompt_chars = windows.prompt_chars(choice)

    @property
    def uses_tools(self) -> bool:
        return self._choice.tools is not False and "tools" not in self._quirks.refused

    @property
    def history_chars(self) -> int:
        return min(HISTORY_CHARS, self.prompt_chars // 2)

    async def survey(self) -> None:
        """Ask once whether the model takes tools, so that even its first question goes down the right path."""
        if self._dialect.takes_tools and not self._quirks.surveyed:
            with contextlib.suppress(Fault):  # the question itself will meet the same fault, and explain it
                if not await self._dialect.takes_tools(self._endpoint, self._choice.name):
                    self._quirks.refused |= {"tools"}
                self._quirks.surveyed = True

    async def complete(self, prompt: Prompt, on_text: Callable[[str], None], reporter: Reporter) -> Reply:
        try:
            draft = await self._stream(prompt, on_text, reporter)
            message = draft.message()
            self._judge(draft, message, prompt)
        except Fault as fault:
            if fault.kind is Kind.OVERFLOW:
                await self._shrink(fault, prompt)
                raise ContextOverflow(explain(fault, self._choice)) from None
            raise await self._error(fault) from None
        if self._shrunk:  # only now is the guess known to be good
            self._shrunk = False
            await self._windows.remember(self._choice, self.prompt_chars)
        if draft.may_truncate and not self._quirks.warned and not prompt.background:
            self._quirks.warned = True
            reporter.notice(
                "This server is Ollama, which cuts a long prompt silently at this address; "
                f"use -m ollama:{self._choice.name} instead."
            )
        return Reply(message, draft.usage)

    async def check(self) -> str:
        """Ask for a word: a list of models proves neither the key nor the credit."""
        prompt = Prompt([ChatMessage("user", "Reply with the word OK.")], max_tokens=16, background=True)
        try:
            draft = await self._stream(prompt, lambda text: None, Silent())
        except Fault as fault:
            raise await self._error(fault) from None
        if not (draft.shown or draft.finish):
            raise ModelError(explain(Fault(Kind.WRONG_ADDRESS, "an empty reply"), self._choice))
        return f"{self.label} answers at {address(self._choice.base_url)}"

    async def _stream(self, prompt: Prompt, on_text: Callable[[str], None], reporter: Reporter) -> Draft:
        retries = rewordings = 0
        while True:
            request = self._dialect.request(self._choice, self._within_limits(prompt), self._quirks.refused)
            draft = self._dialect.draft(on_text, reporter)
            try:
                await self._endpoint.stream(request.path, request.body, draft, self._choice.timeout)
                return draft
            except Fault as fault:
                if draft.shown:  # a second attempt would repeat what the user has read
                    fault.kind = Kind.REJECTED if fault.kind is Kind.OVERFLOW else fault.kind
                    raise
                refused = self._quirks.refused
                if rewordings < _MAX_REWORDINGS and self._quirks.learn(fault, request.body):
                    rewordings += 1
                    for name in (self._quirks.refused - refused) & {"tools", "temperature"}:
                        reporter.notice(f"{self.label} does not accept `{name}`; asking without.")
                    if "tools" in self._quirks.refused - refused:
                        raise ToolsRefused(f"{self.label} does not accept tools.") from None
                    continue
                await self._back_off(fault, retries, prompt, reporter)
                retries += 1

    def _within_limits(self, prompt: Prompt) -> Prompt:
        caps = [cap for cap in (prompt.max_tokens, self._choice.max_tokens) if cap]
        cap = min(caps, default=self._dialect.default_max_tokens)
        return replace(
            prompt,
            max_tokens=min(cap, self._quirks.max_tokens or cap),
            tools=() if "tools" in self._quirks.refused else prompt.tools,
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

    def _judge(self, draft: Draft, message: ChatMessage, prompt: Prompt) -> None:
        finish = draft.finish.lower()
        empty = not (message.content or message.tool_calls)
        if finish in _LENGTH:
            what = "was cut off" if message.content else "is missing"
            step = 'raise max_tokens if it is set, or ask it to "continue"'
            raise ModelError(f"The answer {what}: {self.label} reached its length limit; {step}.")
        if finish.partition(":")[0] in _FILTERED:
            raise Fault(Kind.FILTERED)
        if finish not in _COMPLETE:
            reason = quote(Fault(Kind.REJECTED, draft.finish), self._choice)
            raise ModelError(f"The answer was cut off: {self.label} stopped early{reason}; {RETRY}.")
        if empty and not finish and not draft.reasoned and prompt_size(prompt) > _FITS_ANY_WINDOW:
            raise Fault(Kind.OVERFLOW, "it sent an empty stream")  # as LM Studio does
        if not draft.ended and (draft.reasoned or not empty):
            raise Fault(Kind.DROPPED)
        if empty:
            raise ModelError(f"{self.label} sent an empty answer; {RETRY}.")

    async def _shrink(self, fault: Fault, prompt: Prompt) -> None:
        size = prompt_size(prompt)
        window, tokens = overflow_sizes(fault)
        if self._dialect.window and not window:
            with contextlib.suppress(Fault):  # halving finds the window too, only more slowly
                window = await self._dialect.window(self._endpoint, self._choice.name)
        limit = size // 2
        if window:
            density = size / tokens if tokens else CHARS_PER_TOKEN
            if chars_in(window, density) < size:
                limit = chars_in(window, density)
            # One dense text, such as base64, must not set the limit for the prose that follows it.
            await self._windows.remember(self._choice, chars_in(window, max(density, CHARS_PER_TOKEN)))
        self.prompt_chars = min(self.prompt_chars, limit)
        self._shrunk = True

    async def _error(self, fault: Fault) -> ModelError:
        models: list[str] = []
        if fault.kind is Kind.UNKNOWN_MODEL or fault.status == 404:
            models = await self._list_models()
            if models and self._choice.name not in models:
                fault.kind = Kind.UNKNOWN_MODEL
        return ModelError(explain(fault, self._choice, models))

    async def _list_models(self) -> list[str]:
        try:
            listed = (await self._endpoint.fetch(self._dialect.models_path(self._choice))).get("data")
        except Fault:
            return []  # the list only improves another error's message
        entries = listed if isinstance(listed, list) else []
        names = [str(entry.get("id")) for entry in entries if isinstance(entry, dict)]
        return [name.removeprefix("models/").removesuffix(":latest") for name in names]  # Gemini, Ollama
