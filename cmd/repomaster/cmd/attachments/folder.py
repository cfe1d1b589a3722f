"""The text files of a folder, as one attachment."""

import os
from collections.abc import Sequence

from repomaster.cmd.attachments.parts import Part, decode, not_utf8_warning, text_part
from repomaster.shared.errors import UsageError
from repomaster.shared.paths import Paths
from repomaster.shared.report import Reporter
from repomaster.shared.tree.text import is_notebook, read_text
from repomaster.shared.tree.walk import list_files

MAX_FILES = 500
MAX_BYTES = 2 * 2**20
_NAMED = 5


def read_folder(folder: str, paths: Paths, reporter: Reporter) -> Part:
    """Past a limit nothing is sent: a part would pass for the whole."""
    files = list_files(os.path.realpath(folder), paths)
    advice = "name a smaller folder, or pass it as --repo to have it searched."
    if len(files) > MAX_FILES:
        raise UsageError(f"{folder} holds {len(files):,} files, and -f takes {MAX_FILES}; {advice}")
    texts, lossy, left_out = [], [], []
    room = MAX_BYTES
    for relative in files:
        path = os.path.normpath(os.path.join(folder, relative))
        try:
            data = _content(folder, relative)
            decoded = decode(data)
        except OSError:
            decoded = None
        if decoded is None:
            left_out.append(path)
            continue
        if (room := room - len(data)) < 0:
            raise UsageError(f"{folder} holds more than {MAX_BYTES >> 20} MiB of text; {advice}")
        if decoded.replaced:
            lossy.append(path)
        texts.append(text_part(f"File {path}", decoded.text).text)
    if not texts:
        raise UsageError(f"{folder} holds no text file, apart from those that are ignored or secret.")
    if left_out:
        reporter.notice(f"Left out, as unreadable or not text: {_some(left_out)}.")
    if lossy:
        reporter.notice(not_utf8_warning(_some(lossy)))
    return Part("\n\n".join(texts))


def _content(folder: str, relative: str) -> bytes:
    if is_notebook(relative):  # its cells, without the plots
        return (read_text(os.path.realpath(folder), relative) or "").encode(errors="replace")
    with open(os.path.join(folder, relative), "rb") as file:
        return file.read(MAX_BYTES + 1)


def _some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(paths[:_NAMED]) + more
