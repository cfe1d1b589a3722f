"""Which files a patch or a shell command writes, and which lines they gain."""

import re

from repomaster.shared.transfer.turns import Action
from repomaster.shared.work import added_lines

_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_WRITTEN = r"""(?:>>?|\btee(?: -a)?) *["']?([^\s"'<>|;&$`]+)["']?"""
_HERE = r"""<<-? *["']?(\w+)["']?"""
_HERE_DOCUMENT = re.compile(rf"(?:\bcat +|(?=\btee ))(?:{_WRITTEN} +{_HERE}|{_HERE} +{_WRITTEN}) *\n")


def added_by_diff(diff: str) -> list[str]:
    lines = diff.split("\n")
    new, old = (
        "\n".join(line[1:] for line in lines if line[:1] == s and line[:4] != f"{s * 3} ") for s in "+-"
    )
    return added_lines(new, old)


def patch_actions(patch: str) -> list[Action]:
    """Of a patch for OpenAI's `apply_patch` tool."""
    _, *pieces = _PATCHED.split(patch)
    sections = zip(pieces[::2], pieces[1::2], strict=True)
    return [Action(path=path.strip(), added=added_by_diff(diff)) for path, diff in sections]


def command_actions(command: str) -> list[Action]:
    """Models also write files through the shell, with a patch or a here-document."""
    if "*** Begin Patch" in command:
        return patch_actions(command)
    if (
        "<<" not in command
        or not (found := _HERE_DOCUMENT.search(command))
        or "cd " in command[: found.start()]
    ):
        return [Action(command)]
    text = command[found.end() :].partition(f"\n{found[2] or found[3]}")[0]
    return [Action(command, found[1] or found[4], added_lines(text))]
