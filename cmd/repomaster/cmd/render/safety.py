"""Text from a model, a page or a file stays text on a terminal."""

import re

# Patterns stay strings until they are used, because a piped command needs none of them.
# A string sequence ends with its line at the latest, so an unterminated one cannot swallow an answer.
_STRING = r"(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]{0,2048}+"
_CSI = r"(?:\x1b\[|\x9b)[0-?]{0,64}+[ -/]{0,8}+"
_SEQUENCE = rf"{_STRING}(?:\x07|\x9c|\x1b\\)|{_CSI}[@-~]|\x1b[ -/]{{0,8}}+[0-~]"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"  # with those that reorder text
_UNFINISHED = rf"(?:{_STRING}\x1b?|{_CSI}|\x1b[ -/]{{0,8}}+)\Z"
# Python counts these as printable, but they leave no mark.
_BLANK = r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"


def safe(text: str) -> str:
    """The text without escape sequences and control characters. Newlines and tabs stay."""
    if text.isprintable():
        return text
    return re.sub(r"[\ud800-\udfff]", "\ufffd", re.sub(f"{_SEQUENCE}|{_CONTROL}", "", text))


def one_line(text: str | None) -> str:
    """`safe`, and with single spaces for all white space."""
    return " ".join(safe(text or "").split())


def visible(text: str) -> str:
    """The text with each hidden character spelt out, for a reader who must know all that it holds."""

    def spell(match: re.Match[str]) -> str:
        char = match[0]
        return char if char.isprintable() and not re.match(_BLANK, char) else ascii(char)[1:-1]

    return re.sub(r"[^\t\n -~]", spell, text)


class SafeStream:
    """`safe` for text that comes in chunks, which may part in the middle of a sequence."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, chunk: str) -> str:
        text = self._held + chunk
        unfinished = None if text.isprintable() else re.search(_UNFINISHED, text)
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        return safe(text[:end])

    def flush(self) -> str:
        text, self._held = self._held, ""
        return safe(text)
