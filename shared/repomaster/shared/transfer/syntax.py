"""From bytes to records, whether they are written as JSON, JSON Lines, YAML, Markdown or a pickle."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.transfer import markdown
from repomaster.shared.transfer.faults import Fault

UNKNOWN = "it is not a history in any format that `repomaster history import --help` names"
_DECODER = json.JSONDecoder()
_CONTENT = re.compile(r"\S")
_NEXT_ITEM = re.compile(r"[^\s,]")


class Document(NamedTuple):
    syntax: str
    records: list[Any]
    place: Callable[[int], str]  # where a record is; worked out only when one is at fault


def parse(data: bytes) -> Document:
    if data.startswith(b"\x80"):
        return _pickle(data)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Fault("this is not UTF-8 text; save the file as UTF-8", f"line {line}") from None
    # A raw CR is never part of a JSON or YAML value, so only line ends change.
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not (first := _CONTENT.search(text)):
        raise Fault("it is empty")
    if first[0] in "[{":
        return _json(text)
    if re.match(markdown.START, text):
        lines, messages = markdown.parse(text)
        return Document("Markdown", messages, lambda index: f"line {lines[index]}")
    if re.search(r"(?m)^(compressed_)?messages:", text):
        return Document("YAML", [_yaml(text)], lambda index: "")
    if re.search(r"(?m)^[\[{]", text):  # JSON under a line that does not belong to it
        return _json(text)
    raise Fault(UNKNOWN)


def _pickle(data: bytes) -> Document:
    from repomaster.shared.store import decode

    try:
        return Document("pickle", decode(data), lambda index: f"message {index + 1}")
    except RepoMasterError as error:
        raise Fault(str(error).rstrip(".")) from None


def _json(text: str) -> Document:
    values = list(_values(text))
    records = [item for _, value in values for item in (value if isinstance(value, list) else [value])]

    def starts() -> Iterator[tuple[int, str]]:
        for position, value in values:
            if not isinstance(value, list):
                yield position, ""
                continue
            position += 1
            for number in range(1, len(value) + 1):
                item = _NEXT_ITEM.search(text, position)
                assert item  # the list has been parsed once already
                yield item.start(), f", item {number}"
                position = _DECODER.raw_decode(text, item.start())[1]

    def place(index: int) -> str:
        position, item = next(itertools.islice(starts(), index, None))
        return _line(text, position) + item

    return Document("JSON" if len(values) == 1 else "JSON Lines", records, place)


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value and where it starts: one for JSON, many for JSON Lines or the output of jq."""
    position = 0
    while found := _CONTENT.search(text, position):
        start = found.start()
        try:
            value, position = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that is cut short shows only when the parser has reached the next one.
            so_far = text[start : error.pos].rstrip()
            at_next_record = error.pos == len(text) or text.startswith("\n{", error.pos - 1)
            cut = at_next_record and so_far.startswith("{") and "\n" not in so_far
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            place = _line(text, start if cut else error.pos)
            raise Fault(f"this is not valid JSON ({cause[0].lower()}{cause[1:]})", place) from None
        except (RecursionError, ValueError):
            raise Fault(
                "this JSON is nested too deeply, or has too long a number", _line(text, start)
            ) from None
        yield start, value


def _line(text: str, position: int) -> str:
    number = text.count("\n", 0, position) + 1
    return f"line {number}"


def _yaml(text: str) -> Any:
    import yaml

    # The base loader keeps every scalar as text, so a reply of `42` or `no` stays what it was.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        places = [f"line {error.problem_mark.line + 1}"] if error.problem_mark else []
        raise Fault(f"this is not valid YAML ({error.problem})", *places) from None
    except yaml.YAMLError as error:
        raise Fault(f"this is not valid YAML ({str(error).splitlines()[0]})") from None
