"""Edits JSON with comments in place: every character outside the changed member stays."""

import json
import re
from typing import Any, NamedTuple

Keys = tuple[str | int, ...]
COMMENTS, TRAILING_COMMAS = "comments", "trailing commas"

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*[\s\S]*?\*/")
_STRING_OR_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{,]\s*,)|,(?=\s*[\]}}])")
_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


class _Container(NamedTuple):
    opening: int
    closing: int
    members: list[_Member]


def parse(text: str) -> Any:
    """A file with no value in it is an empty object. Raises ValueError."""
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def extensions_in(text: str) -> set[str]:
    """What it has that standard JSON has not."""
    uncommented = _blanked(_STRING_OR_COMMENT, text)
    used = {COMMENTS: uncommented != text, TRAILING_COMMAS: _plain(text) != uncommented}
    return {name for name, is_used in used.items() if is_used}


def put(text: str, keys: Keys, value: Any) -> str:
    """Replace the value there, or add it at the end of its container, which must exist."""
    if not _plain(text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    opening, closing, members = _container(text, keys[:-1])
    if old := _find(members, keys[-1]):
        return text[: old.value_start] + json.dumps(value, ensure_ascii=False) + text[old.end :]

    name = f"{json.dumps(keys[-1])}: " if isinstance(keys[-1], str) else ""
    end = len(text[:closing].rstrip())  # after any comment on the last member
    if members and "\n" not in text[opening:closing]:
        added = f" {name}{json.dumps(value, ensure_ascii=False)}"
    else:
        indented = re.search(r'(?m)^([ \t]+)"', text)
        step, outer = indented[1] if indented else "  ", _indentation(text, opening)
        inner = _indentation(text, members[-1].start) if members else outer + step
        added = f"\n{name}{json.dumps(value, indent=step, ensure_ascii=False)}".replace("\n", f"\n{inner}")
        if not members and "\n" not in text[opening:closing]:
            added += f"\n{outer}"
    if not members:
        return text[:end] + added + text[end:]
    last = members[-1].end
    if _comma(text, last, closing) is not None:
        return f"{text[:end]}{added},{text[end:]}"
    return f"{text[:last]},{text[last:end]}{added}{text[end:]}"


def delete(text: str, keys: Keys) -> str:
    """The reverse of `put`. Comments around the member stay."""
    opening, closing, members = _container(text, keys[:-1])
    if not (member := _find(members, keys[-1])):
        return text
    at = members.index(member)
    comma = _comma(text, member.end, members[at + 1].start if members[at + 1 :] else closing)
    if comma is None and at:
        comma = _comma(text, members[at - 1].end, member.start)
    if comma is not None:
        text = f"{text[:comma]}\0{text[comma + 1 :]}"  # it keeps the positions, and JSON has none of its own
    before, after = text[: member.start], text[member.end :]
    ends_in_line_comment = not _blanked(_STRING_OR_COMMENT, f"{before.rstrip()}x").endswith("x")
    if not ends_in_line_comment or re.match(r"\0?\s*\n", after):
        before = before.rstrip()
    if len(before) == opening + 1 and len(members) == 1 and after.lstrip()[0] in "]}":
        after = after.lstrip()
    return (before + after).replace("\0", "")


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)


def _plain(text: str) -> str:
    """Standard JSON with everything at the same position."""
    return _blanked(_STRING_OR_LAST_COMMA, _blanked(_STRING_OR_COMMENT, text))


def _comma(text: str, start: int, stop: int) -> int | None:
    found = _blanked(_STRING_OR_COMMENT, text[start:stop]).find(",")
    return start + found if found >= 0 else None


def _container(text: str, keys: Keys) -> _Container:
    plain = _plain(text)
    container = _read_container(plain, _skip(plain, 0))
    for key in keys:
        member = _find(container.members, key)
        assert member, key
        container = _read_container(plain, member.value_start)
    return container


def _read_container(plain: str, opening: int) -> _Container:
    members: list[_Member] = []
    at = _skip(plain, opening + 1)
    while plain[at] not in "]}":
        key, key_end = _DECODER.raw_decode(plain, at) if plain[opening] == "{" else (len(members), at)
        value_start = _skip(plain, key_end)
        members.append(_Member(key, at, value_start, _DECODER.raw_decode(plain, value_start)[1]))
        at = _skip(plain, members[-1].end)
    return _Container(opening, at, members)


def _skip(plain: str, at: int) -> int:
    match = _PUNCTUATION.match(plain, at)
    return match.end() if match else at


def _find(members: list[_Member], key: str | int) -> _Member | None:
    """Of a key that is there twice, the last counts."""
    return next((member for member in reversed(members) if member.key == key), None)


def _indentation(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip())]
