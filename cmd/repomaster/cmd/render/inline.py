"""Emphasis, code and links within a line of Markdown."""

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from repomaster.cmd.render.safety import safe
from repomaster.cmd.render.spans import BLUE, BOLD, CYAN, ITALIC, STRIKE, UNDERLINE, Span, has_colour

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MARKUP = re.compile(r"[*`\[\\]|~~|\b_|<\w+:")
_OPENER = re.compile(r"`|\[[^\]]*$|\]\([^)]*$|(?<!\w)[*_~]+\w")
_STYLES = {"strong": BOLD, "em": ITALIC, "s": STRIKE}
_LINK = f"{UNDERLINE};{BLUE}"


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow, so an answer's first plain words do not wait for it

    # Tags and entities are shown as they were written: in an answer about code they are the subject.
    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("entity")


def _tokens(source: str) -> "list[Token]":
    return _parser().parseInline(source)[0].children or []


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
    for token in _tokens(source):
        style = opened[-1][0]
        if token.type == "link_open":
            address = "" if token.markup == "autolink" else f" ({token.attrs['href']})"
            opened.append((f"{style};{_LINK}", address))
        elif token.nesting == 1:
            # In __init__ and 2*3*4 the marks are part of the text.
            literal = token.markup == "__" or (previous[-1:].isalnum() and previous[-1:].isascii())
            opened.append((style, token.markup) if literal else (f"{style};{_STYLES[token.tag]}", ""))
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
