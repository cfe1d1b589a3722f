"""The warning for an unreliable model's answer that holds a command which destroys data."""

import re

_REST = r"[^\n;|&`]{0,200}?"  # further arguments of the same command
_GIT = r"\bgit(?: -[Cc] \S+){0,8} +"
_COMMANDS = {
    "discards uncommitted changes": (
        rf"{_GIT}reset\b{_REST} --hard\b",
        rf"{_GIT}(?:checkout|switch)\b{_REST} (?:--|\.|-f|--force|--discard-changes)(?![\w/.-])",
        rf"{_GIT}restore\b(?:{_REST} (?:--worktree|-W)\b|(?!{_REST} (?:--staged|-S)\b))",
    ),
    "deletes files": (
        rf"{_GIT}clean\b{_REST} (?:-[a-zA-Z]*f[a-zA-Z]*|--force)\b",
        rf"(?<![\w-])(?<!docker )rm\b(?!{_REST} --cached){_REST} "
        r"(?:-[a-zA-Z]*[rRf][a-zA-Z]*\b|--recursive|--force|\S*\*)",
        rf"\bfind\b{_REST} -(?:delete|exec rm)\b|\bxargs(?: -\S+){{0,8}} rm\b",
        rf"\brsync\b{_REST} --delete\b|\bshred +[-/~$]|\bshutil\.rmtree\b|\bRemove-Item\b",
    ),
    "discards commits or stashes": (
        rf"{_GIT}push\b{_REST} (?:-f|--force|--delete|--mirror)\b",
        rf"{_GIT}(?:branch\b{_REST} -D\b|stash (?:drop|clear)\b|filter-(?:branch|repo)\b|reflog expire\b)",
    ),
    "overwrites a disk": (
        rf"\bdd\b{_REST} of=/dev/(?!null)\w+|\bmkfs(?:\.\w+)? +[-/]|\bwipefs\b|> */dev/(?:sd|nvme)\w+",
    ),
    "changes the permissions of a whole tree": (rf"\bch(?:mod|own)\b{_REST} -R\b",),
    "deletes data": (
        r"(?i:\bdrop (?:table|database|schema)\b|\btruncate table\b|\bdelete from \S+ *;)|\bFLUSH(?:ALL|DB)\b",
        rf"\bdocker\b{_REST} (?:prune|volume rm|down -v)\b|\bkubectl delete\b|\bterraform destroy\b|\bcrontab -r\b",
    ),
}
_LONGEST_QUOTE = 60


def destructive_warning(answer: str) -> str:
    """One line that names the first such command, or "" when there is none."""
    found = [
        (command.start(), command[0], harm)
        for harm, patterns in _COMMANDS.items()
        if (command := re.search("|".join(patterns), answer))
    ]
    if not found:
        return ""
    _, command_text, harm = min(found)
    return (
        f"Warning: `{' '.join(command_text.split())[:_LONGEST_QUOTE]}` {harm}, and that may be impossible to undo. "
        "This small model is often wrong, so check the command before you run it."
    )
