"""Reasoning that a server leaves in the answer's text, between tags."""

import re

from repomaster.daemon.models.formats.quoting import is_quoted

_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}
CLOSING_TAG = re.compile("|".join(map(re.escape, _TAGS.values())))
LONGEST_TAG = max(map(len, _TAGS.values()))


class LeadingBlock:
    """Hides blank space and a reasoning block at the start of streamed text. `asked` is the user's text."""

    def __init__(self, asked: str) -> None:
        self.found = False
        self._asked = asked
        self._closing = ""  # the tag that ends the block that is open
        self._held = ""  # text that may yet turn out to be a tag

    def answer_in(self, text: str) -> str:
        """The text from where the answer begins, or nothing while it has not begun."""
        text, self._held = self._held + text, ""
        while True:
            if self._closing:
                _, closed, rest = text.partition(self._closing)
                if not closed:
                    self._held = text[-LONGEST_TAG:]
                    return ""
                text, self._closing = rest, ""
            start = text.lstrip()
            opening = next((tag for tag in _TAGS if start.startswith(tag)), "")
            if not opening and any(tag.startswith(start) for tag in _TAGS):
                self._held = text[-1000:]
                return ""
            if not opening or (opening != "<think>" and opening in self._asked):
                return text
            self.found, self._closing = True, _TAGS[opening]

    def rest(self) -> str:
        """At the end: what only looked like the start of a tag."""
        return "" if self._closing or not self._held.strip() else self._held


def after_unopened_block(text: str, asked: str) -> str | None:
    """The answer after a closing tag whose block the chat template opened. None if there is no such tag."""
    tag = CLOSING_TAG.search(text)
    if not tag or tag[0].replace("/", "") in text[: tag.start()] or is_quoted(text, tag.start()):
        return None
    answer = text[tag.end() :]
    in_a_sentence = text[: tag.start()].endswith(" ") and not answer.startswith(("\n", "\r"))
    return None if in_a_sentence and tag[0].strip("<[/]>") in asked else answer.lstrip()
