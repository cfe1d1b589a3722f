"""Earlier input, for the Up key: a file with one JSON string on each line.

Nothing is cached or held open, so what `history forget` erases is gone from a running chat too.
"""

import contextlib
import json
import os

from repomaster.shared.disk import locked, replacing
from repomaster.shared.paths import make_private, private_file

MAX_FILE_BYTES = 2**19
MAX_ENTRY_BYTES = 2**15  # a pasted log would push out everything else


def load(path: str) -> list[str]:
    """The entries, oldest first. A damaged line is passed over."""
    entries = []
    with contextlib.suppress(OSError), open(path, "rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
    return [entry for entry in entries if isinstance(entry, str)]


def append(path: str, entry: str) -> None:
    line = json.dumps(entry, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"
    if len(line) > MAX_ENTRY_BYTES:
        return
    folder = os.path.dirname(path)
    make_private(folder)
    with locked(folder), open(path, "a+b", opener=private_file) as file:
        file.seek(0)
        old = file.read()
        if (b"\n" + old).endswith(b"\n" + line):  # a repeat
            return
        if old and not old.endswith(b"\n"):  # a write that a crash cut short
            line = b"\n" + line
        if len(old) + len(line) <= MAX_FILE_BYTES:
            file.write(line)
            return
        with replacing(path) as shorter:
            shorter.write((old + line)[-MAX_FILE_BYTES // 2 :].partition(b"\n")[2])
