"""A chat file of shell-gpt: a list of messages that opens with its system prompt."""

from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Record

NAME = "shell-gpt"


def recognises(record: Record, syntax: str) -> bool:
    return syntax == "JSON" and str(record.get("role")).strip().lower() == "system"


def read(records: Iterator[Record], into: Collector) -> None:
    thread = into.thread()
    for record in records:
        into.add(thread, record)
