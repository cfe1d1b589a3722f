"""Keeps the bytes of a file that is not UTF-8, without knowing its encoding.

Such a byte is decoded to a surrogate, and the model sees U+FFFD. Where the model copies a line or a word
that holds one, the byte is put back. Any other text outside ASCII would mix two encodings.
"""

import re
from collections.abc import Iterable

from repomaster.cmd.workspace.outcome import Refusal

STRAY_BYTE = re.compile("[\udc80-\udcff]")
_WORD = re.compile(r"[^\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\x7f]+")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_UNKNOWN = "\0"  # no text file holds it


def as_shown(text: str) -> str:
    return STRAY_BYTE.sub("\ufffd", text)


def restore(new: str, replaced: str, whole: str) -> str:
    """`new`, at the same length, with the bytes of the text that it replaces. Pass the result to `checked`."""
    if not STRAY_BYTE.search(whole):
        return new
    replaced = replaced.removeprefix("\ufeff")
    lines = _originals(line.strip() for line in replaced.split("\n"))
    words = _originals(_WORD.findall(replaced))

    def restore_word(word: re.Match[str]) -> str:
        return words.get(word[0]) or _NOT_ASCII.sub(_UNKNOWN, word[0])

    def restore_line(line: str) -> str:
        if original := lines.get(line.strip()):
            return line.replace(line.strip(), original)
        return _WORD.sub(restore_word, line)

    return "\n".join(line if line.isascii() else restore_line(line) for line in new.split("\n"))


def checked(new: str, whole: str, label: str) -> str:
    """The text to write into a file that holds `whole`, or a refusal."""
    if _UNKNOWN in new:
        raise Refusal(
            f"{label} is not UTF-8, and this change would lose some of its bytes or mix two encodings. "
            "Add only ASCII and leave the words with \ufffd alone, or use a command that knows the encoding."
        )
    if "\ufffd" in new and "\ufffd" not in whole:
        raise Refusal(
            f"The text for {label} holds \ufffd, which stands for a byte that you could not read. "
            "Copy such text with a command. If you mean U+FFFD itself, write it as an escape."
        )
    return new


def _originals(pieces: Iterable[str]) -> dict[str, str | None]:
    """Each piece by the way it was shown; None where different pieces look alike."""
    found: dict[str, str | None] = {}
    for piece in pieces:
        if not piece.isascii() and found.setdefault(shown := as_shown(piece), piece) != piece:
            found[shown] = None
    return found
