"""Our Markdown export, in both directions: a heading for each message, and its text below."""

import re
from collections.abc import Iterable, Iterator

from repomaster.shared.messages import Message, well_formed

_DETAILS = ("time", "model", "status")
_KEY = f"(?:{'|'.join(_DETAILS)})"
_HEADING = rf"## (user|assistant)(?: \(({_KEY}: .*)\))?[ \t]*$"
START = rf"(?im)\s*+(?:# .*\n\s*+(?:\Z|(?=## )))?(?:\Z|{_HEADING})"


def write(messages: Iterable[Message]) -> Iterator[str]:
    yield "# Conversation"
    for message in messages:
        details = ", ".join(
            f"{key}: {' '.join(message[key].split())}" for key in _DETAILS if message.get(key)
        )
        heading = f"## {message['role'].capitalize()}" + (f" ({details})" if details else "")
        # A line of the text that looks like one of our headings gets a backslash, which `parse` removes.
        content = re.sub(r"\r\n?", "\n", message["content"])
        content = re.sub(rf"(?im)^(?=\\*{_HEADING})", r"\\", content)
        yield well_formed(f"\n{heading}\n\n{content}")


def parse(text: str) -> tuple[list[int], list[Message]]:
    """The line of each heading, and the messages."""
    headings = list(re.finditer(f"(?im)^{_HEADING}", text))
    ends = [heading.start() for heading in headings[1:]] + [len(text)]
    lines, messages = [], []
    line, counted = 1, 0
    for heading, end in zip(headings, ends, strict=False):
        line, counted = line + text.count("\n", counted, heading.start()), heading.start()
        content = re.sub(rf"(?im)^\\(?=\\*{_HEADING})", "", text[heading.end() : end].lstrip("\n").rstrip())
        details = re.findall(rf"(?i)({_KEY}): (.*?)(?:, (?={_KEY}: )|$)", heading[2] or "")
        lines.append(line)
        messages.append({"role": heading[1], "content": content, **dict(details)})
    return lines, messages
