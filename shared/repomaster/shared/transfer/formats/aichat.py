"""A session file of aichat."""

from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Record, as_list, at

NAME = "aichat"


def recognises(record: Record, syntax: str) -> bool:
    return syntax == "YAML"


def read(records: Iterator[Record], into: Collector) -> None:
    for session in records:
        thread = into.thread()
        # Compression moves the older originals aside, and leaves their summary as a system message.
        for key in ("compressed_messages", "messages"):
            for number, message in enumerate(as_list(session.get(key) or None, key), 1):
                with at(f"item {number} of {key}"):
                    into.add(thread, message)
