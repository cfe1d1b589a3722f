"""Reading one file of a repository."""

import os
import stat

MAX_FILE_BYTES = 1_000_000


def read_text(root: str, path: str) -> str | None:
    """The text with LF line ends, or None for what is unreadable, binary, huge or behind a link.

    `root` has no links in it. The walk checked the path too, but it may have been replaced since.
    """
    full = os.path.join(root, path)
    if os.path.realpath(full) != full:
        return None
    try:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        with open(full, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return None
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError:
        return None
    if len(data) > MAX_FILE_BYTES or b"\0" in data[:8000]:
        return None
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def split_lines(text: str) -> list[str]:
    """Lines as editors number them: `str.splitlines` would also break at form feeds and U+2028."""
    return text.removesuffix("\n").split("\n") if text else []
