"""Reading one file of a folder as text."""

import os
import stat

MAX_FILE_BYTES = 1_000_000
MAX_NOTEBOOK_BYTES = 100_000_000  # nearly all of it is plots, which are skipped


def is_notebook(path: str) -> bool:
    return path[-6:].lower() == ".ipynb"


def size_limit(path: str) -> int:
    return MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_FILE_BYTES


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
            data = file.read(size_limit(path) + 1)
    except OSError:
        return None
    if len(data) > size_limit(path) or b"\0" in data[:8000]:
        return None
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if is_notebook(path):
        from repomaster.shared.tree.notebooks import cell_text

        return cell_text(text, MAX_FILE_BYTES)
    return text


def split_lines(text: str) -> list[str]:
    """Lines as editors number them: `str.splitlines` would also break at form feeds and U+2028."""
    return text.removesuffix("\n").split("\n") if text else []
