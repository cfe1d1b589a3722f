"""The answer as it is shown, and as it will be stored."""

from collections.abc import Callable

_ASIDE_CHARS = 300


class Speech:
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._said: list[str] = []
        self._paragraph_due = False

    @property
    def text(self) -> str:
        return "".join(self._said).strip()

    def say(self, chunk: str) -> None:
        if self._paragraph_due and chunk.strip():
            self._show("\n\n")
            earlier = self.text
            self._said = [earlier, "\n\n"] if len(earlier) > _ASIDE_CHARS else []
            self._paragraph_due = False
        if not self._paragraph_due:
            self._said.append(chunk)
            self._show(chunk)

    def correct(self, streamed: str, meant: str) -> None:
        """Part of what a reply streamed turned out to be its reasoning, which is not kept."""
        if streamed.strip() != meant.strip():
            self._said = ["".join(self._said).rstrip().removesuffix(streamed.strip()), meant]

    def next_step(self) -> None:
        """A few words before a tool call are not part of the answer, unless the model says nothing more."""
        self._paragraph_due = bool(self._said)

    def append(self, paragraph: str) -> None:
        """Add our own words to the answer."""
        self._paragraph_due = False
        ending = "".join(self._said[-2:])
        newlines = 2 - min(2, len(ending) - len(ending.rstrip("\n"))) if self._said else 0
        self.say("\n" * newlines + paragraph)
