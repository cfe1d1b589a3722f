"""Reasoning and tool calls that a server's parser missed, and left as markup in the answer's text."""

import json
import re
from collections.abc import Collection

from repomaster.daemon.models.faults import Fault, Kind
from repomaster.daemon.models.formats.fields import json_at, text_at
from repomaster.daemon.models.protocol import ToolCall

_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}
CLOSING_TAG = re.compile("|".join(map(re.escape, _TAGS.values())))
LONGEST_TAG = max(map(len, _TAGS.values()))
_TAGGED = re.compile(r"<tool_call>\s*(?=\{)")
_TAG_END = re.compile(r"\s*(</tool_call>|\Z)")
# How the other families of models begin a call.
_MARKER = re.compile(
    r"<[|｜]?(?:\w+:)?(?:tool|function)[_▁](?:calls?|use)|<function[= ]|<(?:｜DSML｜)?invoke |<tools>"
    r"|\[TOOL_(?:CALLS|REQUEST)\]|<\|python_tag\|>|to=functions\."
)
_BARE = re.compile(
    r'\s*+(?:```\w*+\s*+)?\[?\s*+\{\s*(?:"type":\s*"function",\s*)?"name":\s*"([\w-]+)",\s*"(?:arg|param)'
)
_NAME_WITHIN = 200  # characters after a marker
_MOST_MARKERS = 100
_FENCE = re.compile(r"^ *(?:```|~~~)", re.MULTILINE)


class LeadingBlock:
    """Hides blank space and a reasoning block at the start of streamed text. `asked` is the user's text."""

    def __init__(self, asked: str) -> None:
        self.found = False
        self._asked = asked
        self._closing = ""  # the tag that ends the block that is open
        self._held = ""  # text that may yet turn out to be a tag

    def answer_in(self, text: str) -> str:
        """The text from where the answer begins, or nothing while it has not begun."""
        text, self._held = self._held + text, ""
        while True:
            if self._closing:
                _, closed, rest = text.partition(self._closing)
                if not closed:
                    self._held = text[-LONGEST_TAG:]
                    return ""
                text, self._closing = rest, ""
            start = text.lstrip()
            opening = next((tag for tag in _TAGS if start.startswith(tag)), "")
            if not opening and any(tag.startswith(start) for tag in _TAGS):
                self._held = text[-1000:]
                return ""
            if not opening or (opening != "<think>" and opening in self._asked):
                return text
            self.found, self._closing = True, _TAGS[opening]

    def rest(self) -> str:
        """At the end: what only looked like the start of a tag."""
        return "" if self._closing or not self._held.strip() else self._held


def after_unopened_block(text: str, asked: str) -> str | None:
    """The answer after a closing tag whose block the chat template opened. None if there is no such tag."""
    tag = CLOSING_TAG.search(text)
    if not tag or tag[0].replace("/", "") in text[: tag.start()] or is_quoted(text, tag.start()):
        return None
    answer = text[tag.end() :]
    in_a_sentence = text[: tag.start()].endswith(" ") and not answer.startswith(("\n", "\r"))
    return None if in_a_sentence and tag[0].strip("<[/]>") in asked else answer.lstrip()


def calls_in_text(text: str, offered: Collection[str], expects_json: bool) -> tuple[str, list[ToolCall]]:
    """The text without its calls, and those calls. Raises for a call that cannot be read with certainty."""
    calls: list[ToolCall] = []
    while len(calls) < _MOST_MARKERS and (found := _first_tagged_call(text)):
        text, call = found
        calls.append(call)
    for marker, _ in zip(_MARKER.finditer(text), range(_MOST_MARKERS), strict=False):
        following = text[marker.end() : marker.end() + _NAME_WITHIN]
        is_call = _TAGGED.match(text, marker.start()) or any(name in following for name in offered)
        if is_call and not is_quoted(text, marker.start()):
            raise Fault(Kind.CALL_IN_TEXT)
    if not expects_json and (bare := _BARE.match(text)) and bare[1] in offered:
        raise Fault(Kind.CALL_IN_TEXT)
    return (text.strip() if calls else text), calls


def _first_tagged_call(text: str) -> tuple[str, ToolCall] | None:
    tag = _TAGGED.search(text)
    if not tag or is_quoted(text, tag.start()):
        return None
    try:
        call, end = json.JSONDecoder(strict=False).raw_decode(text, tag.end())
    except (ValueError, RecursionError):
        return None
    if not (closing := _TAG_END.match(text, end)) or not text_at(call, "name"):
        return None
    arguments = json_at(call, "arguments") or json_at(call, "parameters") or "{}"
    return text[: tag.start()] + text[closing.end() :], ToolCall("", call["name"], arguments)


def is_quoted(text: str, at: int) -> bool:
    """Whether that position is in a code block or a code span, or comes right after a quotation mark.

    Markup there is talked about, not emitted.
    """
    line = text[text.rfind("\n", 0, at) + 1 : at]
    in_block = len(_FENCE.findall(text, 0, at)) % 2
    in_span = _FENCE.sub("", line).count("`") % 2
    return bool(in_block or in_span or re.search(r"""(^|[\s(])["'“‘]$""", line[-2:]))
