"""How a model wants to be asked, learned from its own errors: a table of models would be stale in a month."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any
from urllib.parse import urlsplit

from repomaster.daemon.models.faults import Fault, Kind, any_of, overflow_sizes
from repomaster.daemon.models.protocol import Prompt, ToolSpec
from repomaster.shared.settings import ModelChoice


class Need(Enum):
    """What some servers of Chat Completions demand of the earlier messages."""

    REASONING_FIELD = auto()  # `reasoning_content` on every assistant message
    REASONING_TEXT = auto()  # and not an empty one
    SIGNED_CALLS = auto()  # a thought signature on the first call of each step
    SHORT_IDS = auto()  # nine letters and digits
    REPLY_AFTER_RESULTS = auto()  # no user message straight after a tool's result


_KNOWN_NEEDS = {
    "deepseek": {Need.REASONING_FIELD},
    "gemini": {Need.SIGNED_CALLS},
    "mistral": {Need.SHORT_IDS, Need.REPLY_AFTER_RESULTS},
}
_WANTS_REASONING = any_of(
    r"reasoning_content.{0,60}(passed back|missing|required)", r"missing.{0,20}reasoning_content"
)
_DEMANDS = {
    Need.REASONING_FIELD: _WANTS_REASONING,
    Need.REASONING_TEXT: _WANTS_REASONING,
    Need.SIGNED_CALLS: any_of(r"missing.{0,20}thought_signature"),
    Need.SHORT_IDS: any_of(r"length of 9|with length 9"),
    Need.REPLY_AFTER_RESULTS: any_of(r"after role .{0,2}tool|roles must alternate|expected last role"),
}
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_OPTIONAL = ("temperature", "stream_options", "tool_choice", "include", *_CAPS)
_USE_RESPONSES = any_of(r"v1/responses|responses api|responses endpoint|use /?responses|not a chat model")
_NO_RESPONSES = any_of(
    r"OperationNotSupported|(not support|unsupported|not enabled).{0,40}(responses|operation)"
)
_NO_TOOLS = any_of(
    r"(tools?|tool use|(tool|function) calling) (is |are )?not (supported|enabled)",
    r"not support (tool|function)(?!_choice)|enable-auto-tool-choice|requires --jinja|support tool use",
)
_NO_IMAGES = any_of(
    r"(not|n't|that) (support|accept)s? (image|vision|multimodal)|not an? (multimodal|vision)|text-only",
    r"(images?|image inputs?|image_url|input_image|vision|multimodal \w+).? (is |are )?(not|only) (supported|enabled)",
    r"unknown variant .{0,2}image|content.{0,5} must be a string|missing data required for image",
)
_BAD_SCHEMA = any_of(
    r"response_format|schema|output_config|text\.format|grammar|structured output|mime.?type|json mode"
)
_BAD_ECHO = any_of(
    r"signature|encrypted.content|thinking.{0,3} block|reasoning_(content|details)|\brs_\w|reasoning.{0,3} item"
)
_BAD_EFFORT = any_of(r"effort|\bthink(ing)?\b|\breasoning\b")
_TOOL_NUMBER = any_of(r"(?:declarations|tools(?!\[0\]\.function_?decl))[.\[](\d{1,3})\b")
_TOOL_NAME = any_of(r"schema for (?:function|tool) \W{0,2}([\w-]+)")
_VERSION = any_of(r"(anthropic|api)[-_ ]version")
_CAP = re.compile(r"max_(completion_|output_)?tokens|(in|for) the (completion|output)|output tokens")
_TOO_LARGE = any_of(r"too large|at most|maximum|valid range|less than|>")


@dataclass
class Quirks:
    api: str = "chat"  # a key of FORMATS
    may_fall_back: bool = False  # to Chat Completions, since Responses was only our guess
    needs: set[Need] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)  # parameters, "tools" and "images"
    refused_schema: dict[str, Any] | None = None  # the last that the server could not enforce
    refused_efforts: set[str] = field(default_factory=set)
    refused_tools: list[ToolSpec] = field(default_factory=list)  # a changed one is tried again
    refused_echoes: set[str] = field(default_factory=set)  # by their seals
    max_tokens: int = 0  # the most that the model will write
    starts_in_reasoning: bool = False  # its chat template opens the <think> block
    surveyed: bool = False  # the server was asked what the model takes
    warned: bool = False  # the user was told that this server truncates

    def learn(self, fault: Fault, prompt: Prompt, body: Mapping[str, Any]) -> bool:
        """Whether the fault shows how to word the same prompt so that it is accepted."""
        cap = next((body[name] for name in _CAPS if name in body), 0)
        if fault.kind is Kind.OVERFLOW:
            # Some servers count the cap against the window, and then no history is short enough.
            share = overflow_sizes(fault)[0] // 4
            return bool(_CAP.search(fault.raw)) and self._lower(share, cap)
        if fault.kind in (Kind.KEY, Kind.QUOTA, Kind.SPENDING_CAP, Kind.FILTERED) or fault.status == 429:
            return False
        # llama.cpp answers 500 to much of this, and OpenRouter 404.
        if self._change_api(fault) or self._reword_messages(fault, prompt):
            return True
        if fault.kind is Kind.REJECTED and prompt.effort and _BAD_EFFORT.search(fault.raw):
            self.refused_efforts.add(prompt.effort)
            return True
        if prompt.schema is not None and _BAD_SCHEMA.search(fault.raw):
            self.refused_schema = prompt.schema
            return True
        if "tools" in body and _NO_TOOLS.search(fault.raw):
            return self._refuse("tools")
        return fault.kind is Kind.REJECTED and self._drop_parameter(fault, body, cap)

    def drop_tool(self, fault: Fault, prompt: Prompt) -> ToolSpec | None:
        """The optional tool whose declaration the fault blames. It is not offered to this model again."""
        if fault.kind is not Kind.REJECTED or _NO_TOOLS.search(fault.raw):
            return None
        number, name = _TOOL_NUMBER.search(fault.raw), _TOOL_NAME.search(fault.raw)
        for at, tool in enumerate(prompt.tools):
            is_blamed = tool.name == name[1] if name else number and at == int(number[1])
            if is_blamed and tool.optional:
                self.refused_tools.append(tool)
                return tool
        return None

    def _change_api(self, fault: Fault) -> bool:
        if self.api == "chat" and _USE_RESPONSES.search(fault.raw):
            self.api, self.may_fall_back = "responses", False
            return True
        no_such_path = fault.kind is Kind.WRONG_ADDRESS and fault.status in (404, 405)
        if self.may_fall_back and (no_such_path or _NO_RESPONSES.search(fault.raw)):
            self.api, self.may_fall_back = "chat", False
            return True
        return False

    def _reword_messages(self, fault: Fault, prompt: Prompt) -> bool:
        if any(message.images for message in prompt.messages) and _NO_IMAGES.search(fault.raw):
            return self._refuse("images")
        for need, demand in _DEMANDS.items():
            if need not in self.needs and demand.search(fault.raw):
                self.needs.add(need)
                return True
        # For example, the key has moved to another account, which cannot read the old one's reasoning.
        seals = {message.echo["seal"] for message in prompt.messages if "seal" in message.echo}
        if seals and _BAD_ECHO.search(fault.raw):
            self.refused_echoes |= seals
            return True
        return False

    def _drop_parameter(self, fault: Fault, body: Mapping[str, Any], cap: int) -> bool:
        if _CAP.search(fault.raw) and _TOO_LARGE.search(fault.detail):
            limits = [int(number) for number in re.findall(r"(?<![\w-])\d{3,9}\b", fault.detail)]
            return self._lower(max((limit for limit in limits if limit < cap), default=0), cap)
        for name in _OPTIONAL:
            if name in body and re.search(rf"\b{name}\b", fault.raw):
                return self._refuse(name)
        for name in ("cache_control", "prompt_cache_breakpoint", "phase"):  # these lie within messages
            if name in fault.raw and name not in self.refused and f'"{name}":' in json.dumps(body):
                return self._refuse(name)
        if self.api == "anthropic" and "anthropic-version" not in self.refused and _VERSION.search(fault.raw):
            return self._refuse("anthropic-version")
        return False

    def _refuse(self, name: str) -> bool:
        self.refused.add(name)
        return True

    def _lower(self, limit: int, cap: int) -> bool:
        if not 0 < limit < cap:
            return False
        self.max_tokens = limit
        return True


def expected_quirks(choice: ModelChoice) -> Quirks:
    """What is known before the first request, which spares a refused one."""
    needs = set(_KNOWN_NEEDS.get(choice.provider, ()))
    if choice.api or choice.provider in ("anthropic", "ollama"):
        return Quirks(choice.api or choice.provider, needs=needs)
    # An api-version names one of Azure's dated APIs, most of which have no Responses.
    if is_openai(choice) and not choice.api_version:
        return Quirks("responses", may_fall_back=True)
    return Quirks(needs=needs)


def is_openai(choice: ModelChoice) -> bool:
    """OpenAI's own service or Azure's, as against the many servers that imitate them."""
    host = f".{urlsplit(choice.base_url).hostname}"
    return choice.provider == "azure" or host.endswith((".api.openai.com", ".openai.azure.com"))
