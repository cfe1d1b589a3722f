"""The question, put together from the command line, standard input and attached files."""

import os
import re
import select
import sys
from collections.abc import Sequence

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import MAX_MESSAGE_BYTES, well_formed
from repomaster.shared.report import Reporter

_STDIN = "-"
_PATIENCE = 2.0  # seconds of silence after which the user is told what is being waited for
_TOO_LARGE = f"larger than {MAX_MESSAGE_BYTES >> 20} MiB, the most that one message holds; send a part of it."


def compose(words: Sequence[str], files: Sequence[str], use_stdin: bool, reporter: Reporter) -> str:
    """The question first, so that a summary of the history shows it, and then what came with it."""
    stdin_named = list(words) == [_STDIN] or _STDIN in files
    question = "" if list(words) == [_STDIN] else " ".join(words).strip()
    # Files before stdin: a misspelt name should not have to wait for a slow producer.
    attached = [_attach(path, reporter) for path in dict.fromkeys(files) if path != _STDIN]
    piped = ""
    if sys.stdin is not None and (stdin_named or (use_stdin and not sys.stdin.isatty())):
        waiting = "Waiting for stdin; pass --no-stdin to ask without it."
        piped = _read(sys.stdin.fileno(), "Standard input", "" if sys.stdin.isatty() else waiting, reporter)
    if not piped.strip():
        piped = ""
    elif question:
        piped = _fenced(piped)

    message = well_formed("\n\n".join(part for part in (question, piped, *attached) if part))
    if not message:
        raise UsageError('There is no question. Try: repomaster ask "What does this project do?"')
    if len(message.encode()) > MAX_MESSAGE_BYTES:
        raise UsageError(f"The question with its attachments is {_TOO_LARGE}")
    return message


def _attach(path: str, reporter: Reporter) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            text = _read(file.fileno(), path, f"Waiting for {path}.", reporter)
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder; attach files from it, or pass it as --repo.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    return f"File {path}:\n{_fenced(text)}"


def _read(descriptor: int, name: str, waiting: str, reporter: Reporter) -> str:
    data = bytearray()
    not_text = UsageError(f"{name} is binary, or text in another encoding; only UTF-8 text can be sent.")
    while True:
        try:
            ready = select.select([descriptor], [], [], _PATIENCE if waiting else None)[0]
            chunk = os.read(descriptor, 2**20) if ready else None
        except OSError as error:
            raise UsageError(f"{name} cannot be read: {error.strerror}.") from None
        if chunk is None:
            reporter.notice(waiting)
            waiting = ""
            continue
        if not chunk:
            break
        if b"\0" in chunk:
            raise not_text
        data += chunk
        if len(data) > MAX_MESSAGE_BYTES:
            raise UsageError(f"{name} is {_TOO_LARGE}")
    text = data.decode("utf-8-sig", "replace")
    if text.count("\ufffd") > max(8, len(text) // 4):  # more than the stray bytes of a Latin-1 file
        raise not_text
    return text.replace("\r\n", "\n").strip("\n")


def _fenced(text: str) -> str:
    longest = max(map(len, re.findall("```+", text)), default=2) if "```" in text else 2
    fence = "`" * (longest + 1)
    return f"{fence}\n{text}\n{fence}"
