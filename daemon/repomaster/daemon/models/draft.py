"""An answer as it arrives. Each wire format has a subclass that reads its events."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import msgspec

from repomaster.daemon.models.faults import Fault, Kind
from repomaster.daemon.models.protocol import ChatMessage, ToolCall, Usage
from repomaster.shared.report import Reporter

_OPEN, _CLOSE = "<think>", "</think>"
_SURROGATE = re.compile("[\ud800-\udfff]")


class Draft(ABC):
    def __init__(self, on_text: Callable[[str], None], reporter: Reporter) -> None:
        self.shown: list[str] = []
        self.finish = ""  # why the model stopped, in the provider's word
        self.done = False  # the server marked the end of the stream
        self.usage = Usage()
        self.reasoned = False
        self.may_truncate = False  # the server is of a kind that shortens a prompt without saying so
        self._on_text = on_text
        self._reporter = reporter
        self._held = ""  # text that may yet turn out to be a tag, or half a character
        self._thinking = False

    @property
    def ended(self) -> bool:
        """Some servers give a reason but no end mark, and some the reverse."""
        return self.done or bool(self.finish)

    def read(self, event: dict[str, Any] | None) -> None:
        if event is None:
            self.done = True
            return
        try:
            self._read(event)
        except msgspec.ValidationError as error:
            raise Fault(Kind.GARBLED, str(error)) from None

    def message(self) -> ChatMessage:
        """All that arrived. Call it once, at the end."""
        if self._held.strip() and not self._thinking:
            self._show(self._held)
        calls = self._tool_calls()
        return ChatMessage("assistant", "".join(self.shown), calls, echo=self._echo() if calls else {})

    @abstractmethod
    def _read(self, event: dict[str, Any]) -> None: ...

    @abstractmethod
    def _tool_calls(self) -> tuple[ToolCall, ...]: ...

    @abstractmethod
    def _echo(self) -> dict[str, Any]:
        """The reasoning that must go back with the results of the tool calls."""

    def _note_reasoning(self) -> None:
        if not self.reasoned:
            self.reasoned = True
            self._reporter.progress("Thinking")

    def _add_text(self, text: str) -> None:
        text, self._held = self._held + text, ""
        if not self.shown:
            text = self._past_reasoning(text)
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._held = text[:-1], text[-1]
        if text:
            self._show(text)

    def _past_reasoning(self, text: str) -> str:
        """The text once it is known to be the answer: not blank, and not a leading <think> block."""
        if not self._thinking:
            start = text.lstrip()
            if _OPEN.startswith(start):
                self._held = text
                return ""
            if not start.startswith(_OPEN):
                return text.lstrip("\r\n") if self.reasoned else text
            self._thinking = True
            self._note_reasoning()
        _, closed, answer = text.partition(_CLOSE)
        if not closed:
            self._held = text[-len(_CLOSE) :]
            return ""
        self._thinking = False
        return self._past_reasoning(answer)

    def _show(self, text: str) -> None:
        if not text.isascii() and _SURROGATE.search(text):
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        self.shown.append(text)
        self._on_text(text)
