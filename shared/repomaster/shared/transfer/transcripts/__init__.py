"""The transcripts of other assistants. A new kind is a module here and a line in READERS."""

from collections.abc import Iterator, Mapping
from typing import BinaryIO, Protocol

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.transcripts import (
    aider,
    claude_code,
    codex,
    copilot,
    cursor,
    gemini,
    opencode,
    pi,
)
from repomaster.shared.transfer.transcripts.json_lines import Cursor


class Reader(Protocol):
    KIND: str  # as `sources add` takes it
    NAME: str

    def default_path(self, env: Mapping[str, str], project: str) -> str:
        """Where the assistant keeps its transcripts, given the user's environment and project folder."""

    def find(self, folder: str) -> Iterator[str]:
        """The paths of the transcripts in a folder."""

    def recognises(self, data: bytes) -> bool:
        """Whether a file with this content is such a transcript. Of a database: its header and tables' names."""

    def read(self, file: BinaryIO, path: str, cursor: Cursor | None, into: Collector) -> Cursor:
        """Collect, through `Turns`, each turn that has grown since the reading that returned `cursor`.

        {} starts at the beginning. With None the file will not be read again, so nothing unfinished is held
        back. A cursor with "more" says that it stopped early to bound its memory. Raises Fault.
        """


# An import asks them in this order, and opencode takes any database.
_ALL: tuple[Reader, ...] = (claude_code, codex, gemini, pi, copilot, cursor, opencode, aider)
READERS = {reader.KIND: reader for reader in _ALL}
