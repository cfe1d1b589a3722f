"""Syntax colours for code that arrives a line at a time."""

from typing import TYPE_CHECKING

from repomaster.cmd.render.spans import BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, RED, YELLOW, Span, has_colour

if TYPE_CHECKING:
    from pygments.lexer import Lexer  # type: ignore[import-untyped, unused-ignore]

_LONGEST_LINE = 1000  # some lexers take quadratic time over minified code
_STYLES = {
    ("Comment",): DIM,
    ("Comment", "Preproc"): MAGENTA,
    ("Comment", "PreprocFile"): GREEN,
    ("Generic", "Deleted"): RED,
    ("Generic", "Heading"): BOLD,
    ("Generic", "Inserted"): GREEN,
    ("Generic", "Prompt"): DIM,
    ("Generic", "Subheading"): CYAN,
    ("Keyword",): MAGENTA,
    ("Keyword", "Type"): CYAN,
    ("Literal", "Number"): YELLOW,
    ("Literal", "String"): GREEN,
    ("Name", "Attribute"): CYAN,
    ("Name", "Builtin"): CYAN,
    ("Name", "Class"): BLUE,
    ("Name", "Decorator"): YELLOW,
    ("Name", "Function"): BLUE,
    ("Name", "Tag"): BLUE,
    ("Name", "Variable"): CYAN,
    ("Operator", "Word"): MAGENTA,
}


def _lexer(language: str) -> "Lexer | None":
    if language in ("", "text") or not has_colour():
        return None
    from pygments.lexers import get_lexer_by_name  # type: ignore[import-untyped, unused-ignore]
    from pygments.util import ClassNotFound  # type: ignore[import-untyped, unused-ignore]

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


class Highlighter:
    """Lexes each line by itself, or after the line that opened the string or comment it lies in."""

    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language)
        self._opening = ""

    def line(self, text: str, finished: bool = True) -> list[Span]:
        if self._lexer is None or len(text) > _LONGEST_LINE:
            return [(text, "")]
        spans: list[Span] = []
        kind: tuple[str, ...] = ()
        position = -len(self._opening)
        for _, token, value in self._lexer.get_tokens_unprocessed(f"{self._opening}{text}\n"):
            kind = tuple(token) if value else kind
            start, position = max(position, 0), position + len(value)
            # Slices of the line itself, so that no lexer can add or drop a character.
            if position > 0 and (piece := text[start:position]):
                spans.append((piece, _STYLES.get(kind[:2]) or _STYLES.get(kind[:1], "")))
        if finished:
            inside = kind[:2] in (("Literal", "String"), ("Comment", "Multiline"))
            self._opening = (self._opening or f"{text}\n") if inside else ""
        return [*spans, (text[max(position, 0) :], "")]
