"""Tool calls that a server's parser missed, and left in the answer's text."""

import json
import re
from collections.abc import Collection

from repomaster.daemon.models.faults import Fault, Kind
from repomaster.daemon.models.formats.fields import json_at, text_at
from repomaster.daemon.models.formats.quoting import is_quoted
from repomaster.daemon.models.protocol import ToolCall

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
