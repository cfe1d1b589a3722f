"""ShareGPT's shape, which many data sets and exporters use."""

from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Fault, Record, as_list, as_record, at

NAME = "ShareGPT"
_ROLES = {
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard"), "assistant"),
    **dict.fromkeys(("function_call", "observation", "tool_call", "function_response"), "tool"),
}


def recognises(record: Record, syntax: str) -> bool:
    return isinstance(record.get("conversations"), list) and "role" not in record


def read(records: Iterator[Record], into: Collector) -> None:
    for record in records:
        with into.chat(record.get("title")) as thread:
            if "conversations" not in record:
                raise Fault('it has no "conversations"')
            for number, item in enumerate(as_list(record["conversations"], '"conversations"'), 1):
                with at(f"message {number}"):
                    turn = {key.lower(): value for key, value in as_record(item or {}, "a message").items()}
                    role, content = turn.get("from", turn.get("role")), turn.get("value", turn.get("content"))
                    into.add(
                        thread, {"role": _ROLES.get(str(role).strip().lower(), role), "content": content}
                    )
