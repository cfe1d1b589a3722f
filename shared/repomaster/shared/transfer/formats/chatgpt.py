"""ChatGPT's data export."""

from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector, Thread
from repomaster.shared.transfer.faults import Fault, Record, as_record, at, object_at, quote
from repomaster.shared.transfer.formats.chatgpt_markup import visible_text
from repomaster.shared.transfer.formats.trees import shown_branch

NAME = "ChatGPT"
_REASONING = ("thoughts", "reasoning_recap")


def recognises(record: Record, syntax: str) -> bool:
    return ("mapping" in record or "current_node" in record) and "role" not in record


def read(records: Iterator[Record], into: Collector) -> None:
    for record in records:
        with into.chat(record.get("title")) as thread:
            if not (mapping := as_record(record.get("mapping") or {}, '"mapping"')):
                raise Fault('it has no "mapping"')
            nodes = {key: as_record(node, f"node {quote(key)}") for key, node in mapping.items()}
            branch = shown_branch(nodes, record.get("current_node"), "parent", _created, into)
            session = record.get("conversation_id") or record.get("id")
            abandoned = (node for key, node in nodes.items() if key not in branch and node.get("message"))
            into.skipped["messages on abandoned branches"] += sum(1 for _ in abandoned)
            for key, node in branch.items():
                if node.get("message"):
                    with at(f"node {key[:40]!r}"):
                        _add(as_record(node["message"], '"message"'), thread, (session, key), into)


def _created(node: Record) -> object:
    return object_at(node, "message").get("create_time")


def _add(message: Record, thread: Thread, ids: tuple[object, str], into: Collector) -> None:
    role = as_record(message.get("author"), '"author"').get("role")
    content = as_record(message.get("content"), '"content"')
    metadata = as_record(message.get("metadata") or {}, '"metadata"')
    if metadata.get("is_visually_hidden_from_conversation"):
        into.skipped["hidden messages"] += 1
    elif content.get("content_type") in _REASONING:
        into.skipped["reasoning blocks"] += 1
    elif message.get("recipient") not in (None, "all"):
        into.skipped["tool messages"] += 1
    else:
        parts = content.get("parts", content.get("text"))
        parts = [
            visible_text(p) if isinstance(p, str) else p
            for p in (parts if isinstance(parts, list) else [parts])
        ]
        details = {"time": message.get("create_time") or None, "model": metadata.get("model_slug")}
        into.add(thread, {"role": role, "content": parts, **details}, ids)
