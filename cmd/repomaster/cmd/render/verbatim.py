"""Telling Markdown's marks from the same characters in a glob, a path or a formula.

A mark that is shown by mistake costs little, and one that is dropped changes what the user copies.
So in doubt it stays.
"""

import re

_FORMULA = re.compile(r"\$\$.+?\$\$|\$(?!\s)[^$`]+(?<!\s)\$(?!\w)|\\\(.+?\\\)|\\\[.+?\\\]")
_WILDCARD = re.compile(r"(?<=/)\*(?!\*)|\*(?=/|\.[\w{\[?])")
_CALL = re.compile(r"\[[^\[\]]*\]\(([^)]*)\)")
_ADDRESS = re.compile(r"<?(?:[#/]|\.\.?/|[\w~%-]+[:./]\S)")
_FORMULA_BLOCK = re.compile(r"\s*(?:(\$\$)(?!.*\$\$)|(\\\[)(?!.*\\\])|\\begin(\{[\w*]+\})(?!.*\\end))")


def verbatim_length(source: str, position: int) -> int:
    """How many characters from `position` on are no Markdown."""
    if found := _FORMULA.match(source, position) or _WILDCARD.match(source, position):
        return len(found[0])
    if (call := _CALL.match(source, position)) and "://" not in call[1]:
        is_subscript = re.fullmatch(r"[\w\])]", source[position - 1 : position], re.ASCII)
        return int(bool(is_subscript or not _ADDRESS.match(call[1])))  # handlers[name](event), [a-z](.*)
    return 0


def is_emphasis(mark: str, before: str, inside: str, after: str) -> bool:
    """Whether a pair of marks that CommonMark accepts was meant as such, by the text around them."""
    previous, following = before[-1:], after[:2]
    if mark == "__":  # __init__
        return False
    if re.match(r"[A-Za-z0-9)\]}^\\]", previous) or re.match(r"\.?[A-Za-z0-9]", following):
        return False  # 2*3*4, *test*.py
    if len(mark) == 2:
        return not (inside.endswith("/") and "/" in (previous, inside[:1]))  # **/build/**
    if " " not in inside and (inside.endswith(".") or (previous in ("'", '"') and following[:1] == previous)):
        return False  # *draft.*, -name "*draft*"
    return not (
        re.match(r"[./=+|?*_-]", previous)
        or re.match(r"[./\\_,;:?~={|)\]-]", inside)
        or re.match(r"[/\\_^=,({\[+|-]", inside[-1:])
        or re.match(r"[/\\({\[^=+|_]", following)
    )


def formula_block_end(line: str) -> str:
    """What ends the formula of several lines that this line begins; empty if it begins none."""
    start = _FORMULA_BLOCK.match(line)
    if not start:
        return ""
    return "$$" if start[1] else "\\]" if start[2] else f"\\end{start[3]}"
