"""ChatGPT's data export, where a conversation is a tree: each edit or regeneration starts a branch."""

import re
from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector, Thread
from repomaster.shared.transfer.faults import Fault, Record, as_record, at, quote

NAME = "ChatGPT"
_REASONING = ("thoughts", "reasoning_recap")
_CITATION = "\ue200[^\ue200\ue201]*\ue201"  # a widget's placeholder, which means nothing outside the site


def recognises(record: Record, syntax: str) -> bool:
    return "mapping" in record and "role" not in record


def read(records: Iterator[Record], into: Collector) -> None:
    for record in records:
        thread = into.thread(record.get("title"))
        with at(f"conversation {quote(thread.title)}" if thread.title else ""):
            mapping = as_record(record.get("mapping"), '"mapping"')
            nodes = {key: as_record(node, f"node {quote(key)}") for key, node in mapping.items()}
            branch = _branch(nodes, record.get("current_node"))
            abandoned = (node for key, node in nodes.items() if key not in branch and node.get("message"))
            into.skipped["messages on abandoned branches"] += sum(1 for _ in abandoned)
            for key, node in reversed(branch.items()):
                try:
                    if node.get("message"):
                        _add(as_record(node["message"], '"message"'), thread, into)
                except Fault as fault:
                    raise fault.within(f"node {quote(key)}") from None


def _branch(nodes: dict[str, Record], key: object) -> dict[str, Record]:
    """The nodes that the user last saw, newest first."""
    if not key:
        parents = {str(node.get("parent")) for node in nodes.values()}
        leaves = [name for name in nodes if name not in parents]
        if nodes and len(leaves) != 1:
            raise Fault('there is no "current_node" to say which branch was kept')
        key = leaves[0] if leaves else None
    branch: dict[str, Record] = {}
    while key:
        if not isinstance(key, str) or key not in nodes:
            raise Fault(f"node {quote(key)} is missing")
        if key in branch:
            raise Fault(f"node {quote(key)} is its own ancestor")
        branch[key] = nodes[key]
        key = nodes[key].get("parent")
    return branch


def _add(message: Record, thread: Thread, into: Collector) -> None:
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
        if isinstance(parts, list):
            parts = [re.sub(_CITATION, "", part) if isinstance(part, str) else part for part in parts]
        details = {"time": message.get("create_time") or None, "model": metadata.get("model_slug")}
        into.add(thread, {"role": role, "content": parts, **details})
