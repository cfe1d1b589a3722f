"""An answer as it arrives. Each wire format has a subclass that reads its events."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from repomaster.daemon.models.faults import MAX_REPLY_SIZE, Fault, Kind
from repomaster.daemon.models.formats import markup
from repomaster.daemon.models.protocol import ChatMessage, Prompt, ToolCall, Usage
from repomaster.shared.report import Reporter

_SURROGATE = re.compile("[\ud800-\udfff]")


class Draft(ABC):
    """`starts_in_reasoning` holds the text back until a closing tag, as the model's last reply needed."""

    def __init__(
        self,
        prompt: Prompt,
        on_text: Callable[[str], None],
        reporter: Reporter,
        starts_in_reasoning: bool = False,
    ) -> None:
        self.shown: list[str] = []
        self.finish = ""  # why the model stopped, in the provider's word
        self.done = False  # the server marked the end of the stream
        self.usage = Usage()
        self.reasoned = False
        self.started_in_reasoning = False  # the text had a closing tag without an opening one
        self.may_truncate = False  # the server is of a kind that shortens a prompt without saying so
        self.unknown_event: dict[str, Any] | None = None  # the last that was not of this format
        self._prompt, self._on_text, self._reporter = prompt, on_text, reporter
        self._asked = next((m.content for m in reversed(prompt.messages) if m.role == "user"), "")
        self._leading = markup.LeadingBlock(self._asked)
        self._withheld: list[str] | None = [] if starts_in_reasoning else None
        self._half_character = ""
        self._size = 0

    @property
    def ended(self) -> bool:
        """Some servers give a reason but no end mark, and some the reverse."""
        return self.done or bool(self.finish)

    @abstractmethod
    def read(self, event: dict[str, Any]) -> None: ...

    def message(self) -> ChatMessage:
        """All that arrived. Call it once, at the end."""
        self._release()
        if rest := self._leading.rest() + self._half_character:
            self._show(rest)
        text = "".join(self.shown)
        if not self.reasoned:
            text = self._without_unopened_block(text)
        calls = self._tool_calls()
        if self._prompt.tools and not calls:
            offered = [tool.name for tool in self._prompt.tools]
            text, calls = markup.calls_in_text(text, offered, self._prompt.schema is not None)
        return ChatMessage("assistant", text, _distinct(calls), echo=self._echo() if calls else {})

    @abstractmethod
    def _tool_calls(self) -> list[ToolCall]: ...

    @abstractmethod
    def _echo(self) -> dict[str, Any]:
        """The reasoning that must go back with the results of the tool calls."""

    def _counted(self, text: str) -> str:
        """Whatever a reader keeps passes through here, so that an endless reply cannot fill the memory."""
        self._size += len(text) + 16
        if self._size > MAX_REPLY_SIZE:
            raise Fault(Kind.OVERSIZE)
        return text

    def _note_reasoning(self) -> None:
        if not self.reasoned:
            self.reasoned = True
            self._reporter.progress("Thinking")

    def _add_text(self, text: str) -> None:
        if not text:
            return
        self._counted(text)
        if self._withheld is None:
            self._pass_on(text)
            return
        self._withheld.append(text)
        if self.reasoned or markup.CLOSING_TAG.search("".join(self._withheld[-markup.LONGEST_TAG :])):
            self._release()

    def _release(self) -> None:
        withheld, self._withheld = self._withheld, None
        if withheld:
            self._pass_on(self._without_unopened_block("".join(withheld)))

    def _without_unopened_block(self, text: str) -> str:
        answer = markup.after_unopened_block(text, self._asked)
        if answer is None:
            return text
        self.reasoned = self.started_in_reasoning = True
        return answer

    def _pass_on(self, text: str) -> None:
        if not self.shown:
            text = self._leading.answer_in(text)
            if self._leading.found:
                self._note_reasoning()
            if self.reasoned:
                text = text.lstrip("\r\n")
        text, self._half_character = self._half_character + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half_character = text[:-1], text[-1]
        if text:
            self._show(text)

    def _show(self, text: str) -> None:
        if not text.isascii() and _SURROGATE.search(text):
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        self.shown.append(text)
        self._on_text(text)


def _distinct(calls: Iterable[ToolCall]) -> tuple[ToolCall, ...]:
    """A call that is repeated under its id counts once, and every other has an id of its own."""
    seen: dict[str, list[object]] = {}
    distinct = []
    for call in calls:
        meaning, same_id = (call.name, call.parsed or call.arguments), seen.setdefault(call.id, [])
        if call.id and meaning in same_id:
            continue
        # Nine letters and digits suit every server.
        distinct.append(call if call.id and not same_id else replace(call, id=os.urandom(5).hex()[:9]))
        same_id.append(meaning)
    return tuple(distinct)
