"""The chats that Open WebUI exports: one, or a list with each under `chat`."""

import re
from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Fault, Record, as_list, as_record, at, object_at
from repomaster.shared.transfer.formats.trees import shown_branch

NAME = "Open WebUI"
_FOLDED = re.compile(
    r'<details type="(reasoning|tool_calls|code_interpreter)"(?:(?!<details type=).)*?</details>\s*',
    re.DOTALL,
)


def recognises(record: Record, syntax: str) -> bool:
    return "messages" in object_at(_chat(record), "history") or "messages" in object_at(record, "chat")


def read(records: Iterator[Record], into: Collector) -> None:
    for record in records:
        chat = _chat(record)
        with into.chat(record.get("title") or chat.get("title")) as thread:
            for number, message in enumerate(_shown(chat, into), 1):
                with at(f"message {number}"):
                    content = message.get("content")
                    if isinstance(content, str) and message.get("role") == "assistant":
                        for kind in _FOLDED.findall(content):
                            into.skipped["reasoning blocks" if kind == "reasoning" else "tool messages"] += 1
                        content = _FOLDED.sub("", content)
                    into.skipped["attachments"] += len(as_list(message.get("files"), '"files"'))
                    details = {"time": message.get("timestamp") or None, "model": message.get("model")}
                    said = {"role": message.get("role"), "content": content, **details}
                    into.add(thread, said, (record.get("id"), message.get("id")))


def _chat(record: Record) -> Record:
    return object_at(record, "chat") or record


def _shown(chat: Record, into: Collector) -> list[Record]:
    history = object_at(chat, "history")
    if not history.get("messages"):
        if not history and "messages" not in chat:
            raise Fault('it has no "history"')
        return [as_record(message, "a message") for message in as_list(chat.get("messages"), '"messages"')]
    stored = as_record(history["messages"], '"messages"')
    nodes = {key: as_record(node, "a message") for key, node in stored.items()}
    branch = shown_branch(
        nodes, history.get("currentId"), "parentId", lambda node: node.get("timestamp"), into
    )
    into.skipped["messages on abandoned branches"] += len(nodes) - len(branch)
    return list(branch.values())
