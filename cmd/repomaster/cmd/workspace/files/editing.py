"""Changing a file: work out the new bytes, show them as a diff, then replace the file in one step."""

import bisect
import contextlib
import difflib
import functools
import os
import re
import stat
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from repomaster.cmd.workspace.files import encoding, line_ends
from repomaster.cmd.workspace.files.opening import open_folder
from repomaster.cmd.workspace.files.reading import MAX_FILE_BYTES, load
from repomaster.cmd.workspace.outcome import Refusal
from repomaster.shared import disk

_BOM = "\ufeff"
_MAX_COMPARED_LINES = 2_000  # difflib is quadratic at worst
_CONTEXT = 3


class Edit(NamedTuple):
    path: str
    label: str
    before: bytes | None  # None when the file does not exist
    after: bytes
    places: int = 1  # how many matches were replaced


def plan_write(path: str, label: str, content: str) -> Edit:
    before = _current(path, label)
    text = _decode(before or b"")
    content = encoding.checked(encoding.restore(content, text, text), text, label)
    content = line_ends.from_lf(content, line_ends.of(text))
    if text.startswith(_BOM):
        content = _BOM + content.removeprefix(_BOM)
    return Edit(path, label, before, _encode(content))


def plan_edit(path: str, label: str, old: str, new: str, replace_all: bool = False) -> Edit:
    before = _current(path, label)
    if before is None:
        raise Refusal(f"{label} does not exist. Use write_file to create it.")
    if not old:
        raise Refusal("`old` is empty. Give the text to replace, or use write_file for the whole file.")
    text = _decode(before)
    # The model saw the file through read_file: without carriage returns, and with U+FFFD for stray bytes.
    seen = encoding.as_shown(line_ends.to_lf(text))
    wanted, new = _as_read(old), _as_read(new)
    starts = [found.start() for found in re.finditer(re.escape(wanted), seen)]
    if not starts:
        raise Refusal(f"`old` is not in {label}. {_hint(seen, wanted)}")
    if not replace_all and (again := seen.find(wanted, starts[0] + 1)) >= 0:
        first, second = (seen.count("\n", 0, position) + 1 for position in (starts[0], again))
        raise Refusal(
            f"`old` is in {label} more than once, first at lines {first} and {second}. "
            "Add neighbouring lines to it so that it matches one place, or set replace_all."
        )
    if len(before) + len(starts) * (len(new) - len(wanted)) > MAX_FILE_BYTES:
        raise Refusal(f"The edit would make {label} larger than {MAX_FILE_BYTES // 10**6} MB.")
    # Only what differs is rewritten, so stray bytes and line ends in the quoted context survive.
    head, tail = _shared_ends(wanted, new)
    position = _positions(text)

    @functools.cache
    def replacement(quoted: str) -> str:
        middle = encoding.checked(encoding.restore(new, quoted, text)[head : len(new) - tail], text, label)
        return line_ends.from_lf(middle, line_ends.of(text))

    pieces, done = [], 0
    for start in starts:
        end = start + len(wanted)
        pieces += [text[done : position(start + head)], replacement(text[position(start) : position(end)])]
        done = position(end - tail)
    return Edit(path, label, before, _encode("".join([*pieces, text[done:]])), len(starts))


def diff(edit: Edit) -> str:
    old, new = _lines(edit.before or b""), _lines(edit.after)
    head, tail = _shared_ends(old, new)
    skipped, dropped = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    old, new = old[skipped : len(old) - dropped], new[skipped : len(new) - dropped]
    if max(len(old), len(new)) > _MAX_COMPARED_LINES:
        rows = [f"@@ -1,{len(old)} +1,{len(new)} @@", *(f"-{x}" for x in old), *(f"+{x}" for x in new)]
    else:
        rows = list(difflib.unified_diff(old, new, n=_CONTEXT, lineterm=""))[2:]
    rows = [
        re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), row) if row[0] == "@" else row
        for row in rows
    ]
    source = os.devnull if edit.before is None else os.path.join("a", edit.label)
    return "\n".join([f"--- {source}", f"+++ {os.path.join('b', edit.label)}", *rows])


def other_names(edit: Edit) -> int:
    """How many hard links keep the old text. Writing through them could reach outside the work folder."""
    return 0 if edit.before is None else os.stat(edit.path).st_nlink - 1


def apply(edit: Edit) -> None:
    if _current(edit.path, edit.label) != edit.before:
        raise Refusal(f"{edit.label} changed while the edit waited for approval. Read it again.")
    draft = f".repomaster-{os.urandom(6).hex()}"
    with open_folder(os.path.dirname(edit.path), create=True) as folder:
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(draft, flags, 0o666, dir_fd=folder), "wb") as file:
                if edit.before is not None:
                    _copy_attributes(edit.path, file.fileno())
                file.write(edit.after)
                file.flush()
                disk.sync(file.fileno())
            os.replace(draft, os.path.basename(edit.path), src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def _copy_attributes(path: str, descriptor: int) -> None:
    info = os.stat(path)
    with contextlib.suppress(PermissionError):  # only root may give a file away
        os.fchown(descriptor, info.st_uid, info.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(info.st_mode))
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # not every file system has extended attributes, such as ACLs
            for name in os.listxattr(path):
                os.setxattr(descriptor, name, os.getxattr(path, name))


def _current(path: str, label: str) -> bytes | None:
    if not os.path.lexists(path):
        return None
    data = load(path, label)
    # A rename would replace a file that the user has protected.
    if not os.stat(path).st_mode & 0o222 or not os.access(path, os.W_OK):
        raise Refusal(f"{label} is read-only.")
    return data


def _shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items two sequences have in common at the start, and then at the end."""
    most = min(len(old), len(new))
    head = next((i for i in range(most) if old[i] != new[i]), most)
    return head, next((i for i in range(most - head) if old[-1 - i] != new[-1 - i]), most - head)


def _decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _as_read(quoted: str) -> str:
    return encoding.as_shown(quoted.replace("\r\n", "\n"))


def _positions(text: str) -> Callable[[int], int]:
    """Maps a position of the text with LF line ends to where it lies in the text itself."""
    ends = [found.start() - earlier for earlier, found in enumerate(re.finditer("\r\n", text))]
    return lambda position: position + bisect.bisect_left(ends, position)


def _lines(data: bytes) -> list[str]:
    text = line_ends.to_lf(_decode(data))
    if text and not text.endswith("\n"):
        *lines, last = text.split("\n")
        return [*lines, f"{last}\n\\ No newline at end of file"]  # on a row of its own, with no sign
    return text.split("\n")[:-1]


def _hint(text: str, wanted: str) -> str:
    """Point at the likeliest place, so that the model needs no further read to try again."""
    if re.match(r"\d+\t", wanted):
        return "Leave out the line numbers that read_file adds."
    lines = text.split("\n")
    stripped = [line.strip()[:200] for line in lines[:20_000]]
    quoted = [line.strip()[:200] for line in wanted.split("\n")]
    anchor = max(quoted, key=len)
    close = difflib.get_close_matches(anchor, set(stripped), n=1, cutoff=0.7) if anchor else []
    if not close:
        return "Read the file again and copy the text exactly."
    first = max(stripped.index(close[0]) - quoted.index(anchor), 0)
    nearest = "\n".join(lines[first : first + len(quoted)])[:2_000]
    return f"Whitespace must match too. The nearest text, from line {first + 1}, is:\n{nearest}"
