"""Tells markup that an answer talks about from markup that the model emitted."""

import re

_FENCE = re.compile(r"^ *(?:```|~~~)", re.MULTILINE)


def is_quoted(text: str, at: int) -> bool:
    """Whether that position is in a code block or a code span, or comes right after a quotation mark."""
    line = text[text.rfind("\n", 0, at) + 1 : at]
    in_block = len(_FENCE.findall(text, 0, at)) % 2
    in_span = _FENCE.sub("", line).count("`") % 2
    return bool(in_block or in_span or re.search(r"""(^|[\s(])["'“‘]$""", line[-2:]))
