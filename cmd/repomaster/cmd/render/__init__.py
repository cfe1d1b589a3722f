"""What the user sees."""

from repomaster.cmd.render.console import Console
from repomaster.cmd.render.display import Display, TypeAhead
from repomaster.cmd.render.safety import safe
from repomaster.cmd.render.streams import echo, print_json

__all__ = ["Display", "byte_size", "count", "echo", "open_display", "print_json", "safe"]


def open_display(answer: bool = True, heading: str = "", type_ahead: TypeAhead | None = None) -> Display:
    """The display of one request, to be closed after it.

    With `answer` false it drops the answer's text. A `heading` goes to stderr just before that text.
    """
    return Console(answer, heading, type_ahead)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(size: float) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
