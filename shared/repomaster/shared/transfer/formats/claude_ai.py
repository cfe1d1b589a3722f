"""The data export of Claude.ai."""

import re
from collections.abc import Iterator

from repomaster.shared.transfer.collector import Collector
from repomaster.shared.transfer.faults import Fault, Record, as_list, as_record, at, object_at, quote, text_at

NAME = "Claude.ai"
_PASTE_NAME = re.compile(r"(?:paste(?:d[ _-]?\w*)?(?:[ -]?\d+)?(?:\.txt)?)?", re.IGNORECASE)
_UNSEEN_BLOCKS = ("token_budget", "flag")


def recognises(record: Record, syntax: str) -> bool:
    return ("chat_messages" in record or bool(_downloads(record))) and "role" not in record


def read(records: Iterator[Record], into: Collector) -> None:
    for record in records:
        if downloads := _downloads(record):
            names = [
                str(file.get("filename")) for file in downloads if file.get("category") == "conversations"
            ]
            raise Fault(
                "it is Claude.ai's list of downloads, not the chats. Open the export_url of "
                f"{' and '.join(map(quote, names[:5])) or 'the conversations'} in your browser (it works once), "
                "and import what you get"
            )
        with into.chat(record.get("name")) as thread:
            if "chat_messages" not in record:
                raise Fault('it has no "chat_messages"')
            messages = [
                as_record(m, "a message") for m in as_list(record["chat_messages"], '"chat_messages"') if m
            ]
            shown = _last_branch(messages)
            into.skipped["messages on abandoned branches"] += len(messages) - len(shown)
            for number, message in enumerate(shown, 1):
                with at(f"message {number}"):
                    attached = [as_list(message.get(key), f'"{key}"') for key in ("attachments", "files")]
                    pasted = list(filter(None, map(_pasted_text, attached[0])))
                    into.skipped["attachments"] += max(map(len, attached)) - len(pasted)
                    details = {"role": message.get("sender"), "time": message.get("created_at")}
                    ids = record.get("uuid"), message.get("uuid")
                    into.add(thread, {"content": [*_content(message), *pasted], **details}, ids)


def _downloads(record: Record) -> list[Record]:
    """A newer export arrives as a manifest, with a link for each kind of data."""
    files = record.get("data_files")
    return [f for f in files if isinstance(f, dict) and "export_url" in f] if isinstance(files, list) else []


def _last_branch(messages: list[Record]) -> list[Record]:
    """Newer exports give each message's parent, and hold the branches that an edit or a retry left."""
    places = {str(message.get("uuid")): place for place, message in enumerate(messages)}
    branch, place = [], len(messages) - 1
    while place >= 0:
        branch.append(messages[place])
        parent = messages[place].get("parent_message_uuid")
        place = min(places.get(str(parent), -1), place - 1) if parent else place - 1
    return branch[::-1]


def _content(message: Record) -> list[object]:
    """`text` repeats the blocks with their reasoning mixed in, but old exports have nothing else."""
    blocks = as_list(message.get("content"), '"content"')
    seen = [
        block for block in blocks if not (isinstance(block, dict) and block.get("type") in _UNSEEN_BLOCKS)
    ]
    return seen or [message.get("text")]


def _pasted_text(attachment: object) -> str:
    """The site turns a long paste into an attachment, with no name or with one that it makes up."""
    is_paste = _PASTE_NAME.fullmatch(str(object_at(attachment).get("file_name")))
    return f"\n{text}" if is_paste and (text := text_at(attachment, "extracted_content").strip()) else ""
