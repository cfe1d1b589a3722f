"""A list of messages: our own exports, and the pickles of RepoMaster."""

from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Record

NAME = ""


def recognises(record: Record, syntax: str) -> bool:
    return any(str(key).strip().lower() in ("role", "content") for key in record)


def read(records: Iterator[Record], into: Collector) -> None:
    thread = into.thread()
    for record in records:
        into.add(thread, record, verbatim=True)
