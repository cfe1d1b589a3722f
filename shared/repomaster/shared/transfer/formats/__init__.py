"""The formats that can be imported. A new one is a module here and a line in FORMATS."""

from collections.abc import Iterator
from typing import Protocol

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Record
from repomaster.shared.transfer.formats import (
    aichat,
    chatgpt,
    claude_ai,
    llm,
    messages,
    open_webui,
    sessions,
    sharegpt,
    shell_gpt,
)


class Format(Protocol):
    NAME: str  # empty when the syntax, such as JSON Lines, is the better name

    def recognises(self, record: Record, syntax: str) -> bool:
        """Whether a file with this record in it is of this format."""

    def read(self, records: Iterator[Record], into: Collector) -> None:
        """Take one record at a time: a Fault is reported at the place of the last one taken."""


# The first to recognise a record reads the file, so the more general come last.
FORMATS: tuple[Format, ...] = (
    chatgpt,
    claude_ai,
    open_webui,
    sharegpt,
    llm,
    aichat,
    shell_gpt,
    messages,
    sessions,
)
