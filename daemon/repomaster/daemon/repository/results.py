"""What the index answers with. Lines count from 1, and a range includes its last line."""

from collections.abc import Iterable

from msgspec import Struct


class CodeExcerpt(Struct, frozen=True):
    start: int
    end: int
    text: str
    within: str = ""  # the definition that it is, or is part of, as in "Parser.parse"


class CodeHit(Struct, frozen=True):
    path: str
    score: float
    passages: tuple[CodeExcerpt, ...]  # best first


class Definition(Struct, frozen=True, gc=False):
    name: str
    kind: str
    start: int
    end: int
    signature: str
    scope: str = ""  # what it belongs to, as in "Outer.Inner"

    @property
    def qualified(self) -> str:
        return f"{self.scope}.{self.name}" if self.scope else self.name

    @property
    def member(self) -> str:
        """The name with its nearest owner alone, as a question would write it."""
        return f"{self.scope.rpartition('.')[2]}.{self.name}"

    @property
    def is_callable(self) -> bool:
        return self.kind in ("function", "method", "constructor")


class Outline(Struct, frozen=True):
    path: str
    score: float
    definitions: tuple[Definition, ...]  # in the file's order


def render_map(outlines: Iterable[Outline]) -> str:
    """Each path, followed by its signatures with their line numbers."""
    return "\n".join(
        line for outline in outlines for line in (outline.path, *map(render_definition, outline.definitions))
    )


def render_definition(definition: Definition) -> str:
    return f"{'    ' if definition.scope else '  '}{definition.start}: {definition.signature}"
