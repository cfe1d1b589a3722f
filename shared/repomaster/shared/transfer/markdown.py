"""Our Markdown export, in both directions: a heading for each message, and its text below."""

import functools
import html
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from repomaster.shared.messages import Fields, Message, fields_of, well_formed

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_DETAILS = ("time", "model", "status")
_KEY = f"(?:{'|'.join(_DETAILS)})"
_HEADING = rf"## (user|assistant)(?: \(({_KEY}: .*)\))?[ \t]*$"
START = rf"(?im)\s*+(?:# .*\n\s*+(?:\Z|(?=## )))?(?:\Z|{_HEADING})"

_VERBATIM = "text verbatim"  # follows the fence around a whole message
_CUT = "*(The message ends inside this block.)*"
_LOOKS_LIKE_OURS = rf"(?im)^\\*{_HEADING}|{_VERBATIM}|{re.escape(_CUT)}"
_MAY_BE_ACTIVE = r"<|!\[|\]:|\]\(|```|~~~"
_SCRIPT_LINK = r"(?i)\]\(\s*<?(?:javascript|vbscript|data):"
_ACTIVE_TOKENS = ("html_block", "html_inline", "image")
_MAX_PARSED_CHARS = 200_000  # a longer message would take seconds to parse
_MAX_NESTING = 15  # the parser stops looking a little deeper


def write(messages: Iterable[Message]) -> Iterator[str]:
    yield "# Conversation"
    for message in map(fields_of, messages):
        details = ", ".join(f"{key}: {_inert_detail(message[key])}" for key in _DETAILS if message.get(key))
        heading = f"## {message['role'].capitalize()}" + (f" ({details})" if details else "")
        content = well_formed(message["content"].replace("\r\n", "\n").replace("\r", "\n"))
        yield f"\n{well_formed(heading)}\n\n{_inert(content)}"


def parse(text: str) -> tuple[list[int], list[Fields]]:
    """The line of each heading, and the messages."""
    headings, opening = re.compile(f"(?im)^{_HEADING}"), re.compile(rf"\n+(`{{3,}}){_VERBATIM}[ \t]*\n")
    lines, messages = [], []
    line, counted = 1, 0
    heading = headings.search(text)
    while heading:
        line, counted = line + text.count("\n", counted, heading.start()), heading.start()
        fence = opening.match(text, heading.end())
        if fence and (end := text.find(f"\n{fence[1]}", fence.end())) >= 0:
            following, content = headings.search(text, end), text[fence.end() : end]
        else:
            following = headings.search(text, heading.end())
            content = _original(text[heading.end() : following.start() if following else len(text)])
        details = re.findall(rf"(?i)({_KEY}): (.*?)(?:, (?={_KEY}: )|$)", heading[2] or "")
        lines.append(line)
        messages.append({"role": heading[1], "content": content} | {k: html.unescape(v) for k, v in details})
        heading = following
    return lines, messages


def _inert_detail(value: str) -> str:
    return re.sub(r"[&<\[`\\]|:(?= )", lambda found: f"&#{ord(found[0])};", " ".join(value.split()))


def _inert(content: str) -> str:
    """The text so that a viewer runs and loads nothing in it, and the next heading stays one."""
    if re.search(_LOOKS_LIKE_OURS, content) or re.search(_SCRIPT_LINK, content):
        return _verbatim(content)
    if not re.search(_MAY_BE_ACTIVE, content):
        return content
    if len(content) > _MAX_PARSED_CHARS:
        return _verbatim(content)
    open_fences = set()
    for parser in _parsers():
        definitions: dict[str, object] = {}  # they are not shown, and would change other messages' links
        tokens = parser.parse(f"{content}\n\n# next", definitions)
        if definitions or any(map(_is_active, tokens)):
            return _verbatim(content)
        open_fences.add(tokens[-1].markup if tokens[-1].type == "fence" else "")
    if len(open_fences) > 1:
        return _verbatim(content)
    return f"{content.rstrip()}\n{fence}\n\n{_CUT}" if (fence := open_fences.pop()) else content


def _is_active(token: "Token") -> bool:
    return (
        token.type in _ACTIVE_TOKENS
        or token.level > _MAX_NESTING
        or any(map(_is_active, token.children or ()))
    )


def _verbatim(content: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", content)), default=0))
    return f"{fence}{_VERBATIM}\n{content}\n{fence}"


def _original(section: str) -> str:
    content = section.lstrip("\n").rstrip()
    if content.endswith(_CUT):
        return content.removesuffix(_CUT).rstrip().rpartition("\n")[0]
    # Version 0.1 put a backslash before a line that looks like a heading.
    return re.sub(rf"(?im)^\\(?=\\*{_HEADING})", "", content)


@functools.cache
def _parsers() -> tuple["MarkdownIt", ...]:
    """A table's cells end code spans, so what is code to one viewer is HTML to another."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark"), MarkdownIt("commonmark").enable("table")
