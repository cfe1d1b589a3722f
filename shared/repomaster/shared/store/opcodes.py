"""The small part of the pickle format that a list of dicts of strings needs.

The standard unpickler can be told to resolve no global, but it allocates whatever a crafted length
or memo index asks for, and does not say where the pickle ended. This reader does both right.
"""

import pickle
import struct
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.messages import Message, fields_of

MARK, STOP, FRAME, PROTO, MEMOIZE = pickle.MARK + pickle.STOP + pickle.FRAME + pickle.PROTO + pickle.MEMOIZE
LIST, APPEND, APPENDS = pickle.EMPTY_LIST + pickle.APPEND + pickle.APPENDS
DICT, SETITEM, SETITEMS = pickle.EMPTY_DICT + pickle.SETITEM + pickle.SETITEMS
SHORT_TEXT, GET = pickle.SHORT_BINUNICODE + pickle.BINGET

# The width of the length or index that follows each opcode.
TEXTS = {SHORT_TEXT: 1, pickle.BINUNICODE[0]: 4, pickle.BINUNICODE8[0]: 8}
GETS = {GET: 1, pickle.LONG_BINGET[0]: 4}
PUTS = {pickle.BINPUT[0]: 1, pickle.LONG_BINPUT[0]: 4}

# Programs could put a timestamp or a flag of their own beside the text. Such values are read as text.
_CONSTANTS = {pickle.NONE[0]: "", pickle.NEWTRUE[0]: "True", pickle.NEWFALSE[0]: "False"}
_NUMBERS = {
    pickle.BININT1[0]: "<B",
    pickle.BININT2[0]: "<H",
    pickle.BININT[0]: "<i",
    pickle.BINFLOAT[0]: ">d",
}

BATCH = 1000  # the most items that one APPENDS adds, in pickle's output and in ours
_MAX_STACK = 4 * BATCH


class Parsed(NamedTuple):
    messages: list[Message]
    stop: int  # the offset of the STOP opcode


class Damaged(RepoMasterError):
    """The bytes are no pickled list of messages. Holds what was read before the fault."""

    def __init__(self, offset: int, messages: list[Message], memo: list[Any]) -> None:
        super().__init__(f"This is no conversation pickle, or it is damaged at byte {offset}.")
        self.offset, self.messages, self.memo = offset, messages, memo


def decode(data: bytes) -> list[Message]:
    return parse(data).messages


def encode_append(messages: Iterable[Message]) -> bytes:
    """What follows the old STOP once that is a MARK. It leaves the memo alone, so it fits any file."""
    parts = []
    for message in messages:
        parts.append(pickle.EMPTY_DICT + pickle.MARK)
        for pair in fields_of(message).items():
            for text in pair:
                raw = text.encode("utf-8", "surrogatepass")
                opcode = SHORT_TEXT if len(raw) < 256 else pickle.BINUNICODE[0]
                parts += (bytes([opcode]), len(raw).to_bytes(TEXTS[opcode], "little"), raw)
        parts.append(pickle.SETITEMS)
    return b"".join([*parts, pickle.APPENDS, pickle.STOP])


def parse(data: bytes) -> Parsed:
    """Read up to the first STOP, in memory proportional to the data. Raises Damaged."""
    messages: list[Message] = []
    stack: list[Any] = []
    marks: list[int] = []
    memo: list[Any] = []
    at = start = frame_end = resume = 0
    try:
        # The commonest opcodes come first and are written out: this loop is the time that a load takes.
        while len(stack) + len(marks) < _MAX_STACK:
            start, opcode = at, data[at]
            at += 1
            if opcode == SHORT_TEXT:
                at += 1 + data[at]
                stack.append(data[start + 2 : at].decode("utf-8", "surrogatepass"))
            elif opcode == MEMOIZE:
                memo.append(stack[-1])
            elif opcode == GET:
                stack.append(memo[data[at]])
                at += 1
            elif opcode == MARK:
                marks.append(len(stack))
            elif opcode == DICT:
                stack.append({})
            elif opcode in (SETITEMS, SETITEM):
                first = marks.pop() if opcode == SETITEMS else len(stack) - 2
                _fill(stack[first - 1], stack[first:])
                del stack[first:]
                resume = at
            elif opcode in (APPENDS, APPEND):
                first = marks.pop() if opcode == APPENDS else len(stack) - 1
                if first != 1 or stack[0] is not messages or not all(map(_is_message, stack[1:])):
                    break
                messages += stack[1:]
                del stack[1:]
            elif width := TEXTS.get(opcode) or GETS.get(opcode) or PUTS.get(opcode):
                number = int.from_bytes(data[at : at + width], "little")
                at += width
                if opcode in TEXTS:
                    stack.append(data[at : at + number].decode("utf-8", "surrogatepass"))
                    at += number
                elif opcode in GETS:
                    stack.append(memo[number])
                elif number == len(memo):
                    memo.append(stack[-1])
                else:
                    break
            elif opcode == FRAME and frame_end <= start:
                at += 8
                frame_end = at + int.from_bytes(data[start + 1 : at], "little")
            elif opcode == LIST and not stack:
                stack.append(messages)
            elif opcode == PROTO and start == 0 and data[at] <= pickle.HIGHEST_PROTOCOL:
                at += 1
            elif opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            elif layout := _NUMBERS.get(opcode):
                stack.append(str(struct.unpack_from(layout, data, at)[0]))
                at += struct.calcsize(layout)
            elif (
                opcode == STOP and len(stack) == 1 and stack[0] is messages and not marks and frame_end <= at
            ):
                return Parsed(messages, start)
            else:
                break
            if start < frame_end < at:
                break
    except (IndexError, TypeError, ValueError, OverflowError, struct.error):
        pass
    raise Damaged(resume, messages + [item for item in stack if _is_message(item)], memo)


def _fill(message: Any, items: list[Any]) -> None:
    if type(message) is not dict or message:
        raise TypeError("not a new dict")
    for key, value in zip(items[::2], items[1::2], strict=True):
        if type(value) is not str:
            raise TypeError("not text")
        message[sys.intern(key)] = sys.intern(value) if key in ("role", "model") else value
    if not _is_message(message):
        raise ValueError("not a message")


def _is_message(item: object) -> bool:
    return type(item) is dict and "role" in item and "content" in item
