"""The question, put together from the command line, standard input and what `-f` names."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from repomaster.shared.errors import UsageError
from repomaster.shared.messages import MAX_MESSAGE_BYTES, well_formed
from repomaster.shared.protocol.turn import Attachment
from repomaster.shared.report import Reporter
from repomaster.shared.settings import Settings

if TYPE_CHECKING:
    from repomaster.cmd.attachments.parts import Part

MAX_IMAGES = 20
MAX_IMAGES_BYTES = 20 * 2**20
_STDIN = "-"


class FullQuestion(NamedTuple):
    text: str
    images: tuple[Attachment, ...] = ()
    attached: bool = False  # it holds more than what the user typed


def compose(words: Sequence[str], files: Sequence[str], use_stdin: bool, reporter: Reporter) -> str:
    """The text alone, for a command that asks no model."""
    return compose_question(words, files, use_stdin, reporter).text


def compose_question(
    words: Sequence[str],
    files: Sequence[str],
    use_stdin: bool,
    reporter: Reporter,
    settings: Settings | None = None,
) -> FullQuestion:
    stdin_named = list(words) == [_STDIN] or _STDIN in files
    typed = "" if list(words) == [_STDIN] else " ".join(words).strip()
    read_stdin = sys.stdin is not None and (stdin_named or (use_stdin and _stdin_is_redirected()))
    parts = []
    if files or read_stdin:
        from repomaster.cmd.attachments.reader import AttachmentReader  # a plain question does without it

        reader = AttachmentReader(settings, reporter)
        # Files before stdin: a misspelt name should not have to wait for a slow producer.
        parts = [reader.attach(source) for source in dict.fromkeys(files) if source != _STDIN]
        if read_stdin and (piped := reader.stdin(fence=bool(typed))):
            parts.insert(0, piped)
    if typed != well_formed(typed):
        reporter.notice("Warning: the question is not UTF-8; ? stands for each byte that was not.")
    return join(well_formed(typed), parts)


def _stdin_is_redirected() -> bool:
    return not (sys.stdin.isatty() or os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(os.devnull)))


def join(typed: str, parts: "Sequence[Part]") -> FullQuestion:
    """What was typed comes first, so that a summary of the history shows it."""
    text = well_formed("\n\n".join(filter(None, (typed, *(part.text for part in parts)))))
    images = tuple(part.image for part in parts if part.image)
    if not text:
        raise UsageError('There is no question. Try: repomaster ask "What does this project do?"')
    if len(text.encode()) > MAX_MESSAGE_BYTES:
        raise UsageError(
            f"The question with its attachments is larger than {MAX_MESSAGE_BYTES >> 20} MiB; send a part of it."
        )
    if len(images) > MAX_IMAGES or sum(len(image.data) for image in images) * 3 // 4 > MAX_IMAGES_BYTES:
        raise UsageError(
            f"A question takes {MAX_IMAGES} images at most, and {MAX_IMAGES_BYTES >> 20} MiB in all."
        )
    return FullQuestion(text, images, attached=bool(parts))
