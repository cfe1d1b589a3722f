"""Emphasis, code and links within a line of Markdown."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from repomaster.cmd.render.safety import safe
from repomaster.cmd.render.spans import BLUE, BOLD, CYAN, ITALIC, STRIKE, UNDERLINE, Span, has_colour
from repomaster.cmd.render.verbatim import is_emphasis, verbatim_length

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

_MARKUP = re.compile(r"[*`\[\\]|~~|\b_|<\w+:")
_OPENER = re.compile(r"`|\[[^\]]*$|\]\([^)]*$|(?<!\w)[*_~]+\w|\$[^\s\d]|\\[(\[]")
_STYLES = {"strong": BOLD, "em": ITALIC, "s": STRIKE}
_LINK = f"{UNDERLINE};{BLUE}"


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow, so an answer's first plain words do not wait for it

    # Tags and entities are shown as they were written: in an answer about code they are the subject.
    parser = (
        MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable(["entity", "text_join"])
    )
    parser.inline.ruler.before("escape", "verbatim", _take_verbatim)
    return parser


def _take_verbatim(state: "StateInline", silent: bool) -> bool:
    length = verbatim_length(state.src[: state.posMax], state.pos)
    if length and not silent:
        state.push("verbatim", "", 0).content = state.src[state.pos : state.pos + length]
    state.pos += length
    return length > 0


def _tokens(source: str) -> "list[Token]":
    tokens = _parser().parseInline(source)[0].children or []
    for token in tokens:
        if token.type == "text_special":  # an escape, whose backslash may belong to a path or a pattern
            token.type, token.content = "text", token.markup
    return tokens


def _marks_to_keep(tokens: "list[Token]") -> set[int]:
    """The positions of opening marks that are part of the text."""
    texts = list(map(_source_text, tokens))
    text, offsets = "".join(texts), [0, *itertools.accumulate(map(len, texts))]
    kept, opened = set(), []
    for position, token in enumerate(tokens):
        if token.tag in _STYLES and token.nesting == 1:
            opened.append(position)
        elif token.tag in _STYLES:
            opener = opened.pop()
            before, after = text[: offsets[opener]], text[offsets[position + 1] :]
            if not is_emphasis(token.markup, before, text[offsets[opener + 1] : offsets[position]], after):
                kept.add(opener)
    return kept


def _source_text(token: "Token") -> str:
    if token.type == "code_inline":
        return f"`{token.content}`"
    return token.markup if token.tag == "em" else token.content


def spans_of(source: str, style: str = "") -> list[Span]:
    if not _MARKUP.search(source):
        return [(source, style)]
    # The parser decodes %1B in an address, so its output is made safe again.
    return [(safe(text).replace("\n", " ").expandtabs(1), sgr) for text, sgr in _walk(source, style)]


def is_closed(source: str) -> bool:
    """Whether text that follows is unlikely to change how this much is shown."""
    if not _MARKUP.search(source):
        return True
    return not _OPENER.search(" ".join(token.content for token in _tokens(source) if token.type == "text"))


def _walk(source: str, base: str) -> Iterator[Span]:
    opened: list[tuple[str, str]] = [(base, "")]  # a style, and the text that closes it
    previous = ""
    tokens = _tokens(source)
    kept = _marks_to_keep(tokens)
    for position, token in enumerate(tokens):
        style = opened[-1][0]
        if token.type == "link_open":
            address = "" if token.markup == "autolink" else f" ({token.attrs['href']})"
            opened.append((f"{style};{_LINK}", address))
        elif token.nesting == 1:
            opened.append(
                (style, token.markup) if position in kept else (f"{style};{_STYLES[token.tag]}", "")
            )
            yield opened[-1][1], style
        elif token.nesting == -1:
            closing = opened.pop()[1]
            yield "" if closing == f" ({previous})" else closing, opened[-1][0]
        elif token.type == "code_inline":
            yield token.content if has_colour() else f"`{token.content}`", f"{style};{CYAN}"
        elif token.type == "image":
            yield f"{token.content} ({token.attrs['src']})".lstrip(), style
        else:
            yield token.content, style
        previous = token.content
