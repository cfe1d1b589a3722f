"""A text to find or to erase. `search` and `forget` match it by this one rule."""

import re

_MARK = "[…]"


class Phrase:
    def __init__(self, text: str) -> None:
        self._pattern = re.compile(re.escape(text), re.IGNORECASE)

    def found_in(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def redact(self, text: str) -> str:
        """The text with a mark in place of each match."""
        redacted = self._pattern.sub(_MARK, text)
        while self.found_in(redacted):  # the phrase can overlap the mark
            redacted = self._pattern.sub("", redacted)
        return redacted or (text and "?")
