"""Finds the messages that can still be read beyond the fault in a damaged file."""

import re
from typing import Any

from repomaster.shared.messages import Message, as_message, fields_of
from repomaster.shared.store.opcodes import FRAME, GETS, MARK, MEMOIZE, PUTS, SETITEMS, TEXTS, Damaged

_DICT_START = re.compile(rb"\}(?=[\x94qr(])")
_MAX_OPCODES = 64
_FIRST_ROLE = 3  # the memo index of the first message's role: after the list, the dict and "role"


def salvage(data: bytes, fault: Damaged) -> list[Message]:
    messages = list(fault.messages)
    at = fault.offset
    # Damage before the first message shifts the whole memo.
    memo = fault.memo if messages and [type(item) for item in fault.memo[:2]] == [list, dict] else []
    while match := _DICT_START.search(data, at):
        at = match.end()
        items, end = _read_items(data, at)
        if message := _rebuild(data, items, memo):
            messages.append(message)
            # A damaged length can swallow the messages that follow, so look inside what did not decode.
            at = at if "\ufffd" in "".join([*message, *fields_of(message).values()]) else end
    return messages


def _read_items(data: bytes, at: int) -> tuple[list[slice | int], int]:
    """The keys and values of one dict, each as its place in the data or its memo index."""
    items: list[slice | int] = []
    for _ in range(_MAX_OPCODES):
        if at >= len(data):
            break
        opcode = data[at]
        width = TEXTS.get(opcode) or GETS.get(opcode) or PUTS.get(opcode) or (8 if opcode == FRAME else 0)
        number = int.from_bytes(data[at + 1 : at + 1 + width], "little")
        at += 1 + width
        if opcode == SETITEMS:
            return items, at
        if opcode in TEXTS:
            items.append(slice(at, at + number))
            at += number
        elif opcode in GETS:
            items.append(number)
        elif not width and opcode not in (MARK, MEMOIZE):
            break
    return [], at


def _rebuild(data: bytes, items: list[slice | int], memo: list[Any]) -> Message | None:
    if len(items) < 4 or len(items) % 2:
        return None

    def text(item: slice | int) -> str | None:
        if isinstance(item, slice):
            return data[item].decode("utf-8", "replace")
        return memo[item] if item < len(memo) and isinstance(memo[item], str) else None

    # Memo indices past the fault cannot be trusted, but a message always begins with these two keys.
    texts = [text(item) for item in items]
    texts[0] = texts[0] or "role"
    texts[1] = texts[1] or ("user" if items[1] == _FIRST_ROLE else "assistant")
    texts[2] = texts[2] or "content"
    if texts[::2].count("content") != 1:
        return None  # parts of two messages
    message = {key: value for key, value in zip(texts[::2], texts[1::2], strict=True) if key and value}
    return as_message(message) if "role" in message and "content" in message else None
