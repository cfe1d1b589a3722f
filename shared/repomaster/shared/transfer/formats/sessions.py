"""Objects that each hold a conversation under `messages`, as in a chat request or a fine-tuning file."""

from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Fault, Record, as_list, at

NAME = ""


def recognises(record: Record, syntax: str) -> bool:
    return "messages" in record


def read(records: Iterator[Record], into: Collector) -> None:
    for record in records:
        if "messages" not in record:
            raise Fault('the conversation has no "messages"')
        thread = into.thread(record.get("title"))
        for number, message in enumerate(as_list(record["messages"], '"messages"'), 1):
            with at(f"message {number}"):
                into.add(thread, message)
