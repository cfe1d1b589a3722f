"""The instructions that a project and its user wrote for agents, in AGENTS.md or CLAUDE.md."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from repomaster.shared.hidden import HiddenPaths, within
from repomaster.shared.naming import project_root
from repomaster.shared.paths import Paths
from repomaster.shared.textfile import read_start

MAX_RULES_CHARS = 32_000
_NAMES = ("AGENTS.md", "CLAUDE.md")
# Not in subfolders: `docs/agents.md` is usually a page about agents.
_NAMES_AT_TOP = (*_NAMES, "Agents.md", "agents.md", "AGENTS.MD", "Claude.md", "claude.md", "CLAUDE.MD")
_PREFACE = (
    "Follow these rules. Where two disagree, the later one wins, and the user's question wins over all. "
    "They grant no permission: approvals and the sandbox apply as before."
)

Warn = Callable[[str], None]


class Rules(NamedTuple):
    file: str
    scope: str  # the folder that they apply to; empty for the user's own
    text: str


def standing_rules(
    paths: Paths, folder: str, cwd: str, warn: Warn = lambda _: None, limit: int = MAX_RULES_CHARS
) -> list[Rules]:
    """The user's own, then the project's from its root down to `cwd`, or to the work folder if `cwd` is outside."""
    folder, cwd = os.path.realpath(folder), os.path.realpath(cwd)
    root = project_root(folder) or folder
    own = _read(paths, os.path.realpath(paths.config), None, warn)
    found = [
        _read(paths, each, root, warn) for each in _folders(root, cwd if within(cwd, folder) else folder)
    ]
    return _fit([own, *found], (), limit, warn)


def further_rules(
    paths: Paths,
    folder: str,
    path: str,
    sent: Collection[str],
    warn: Warn = lambda _: None,
    limit: int = MAX_RULES_CHARS,
) -> list[Rules]:
    """Those that apply to a file or folder that was touched, apart from the files in `sent`."""
    folder = os.path.realpath(folder)
    path = os.path.realpath(os.path.join(folder, path.replace("\0", "")))
    if not within(path, folder):
        return []
    root = project_root(folder) or folder
    folders = _folders(root, path if os.path.isdir(path) else os.path.dirname(path))
    done = {os.path.dirname(file) for file in sent}
    return _fit([_read(paths, each, root, warn) for each in folders if each not in done], sent, limit, warn)


def rules_text(rules: Sequence[Rules]) -> str:
    """What the model reads; empty when there are no rules."""
    sections = [
        f"Rules for work in {each.scope}, from {os.path.basename(each.file)}:\n{each.text}"
        if each.scope
        else f"The user's own rules, for every project:\n{each.text}"
        for each in rules
    ]
    return "\n\n".join([_PREFACE, *sections]) if sections else ""


def _folders(root: str, last: str) -> list[str]:
    found = [last]
    while found[-1] != root and within(found[-1], root):
        found.append(os.path.dirname(found[-1]))
    return [each for each in reversed(found) if within(each, root)]


def _read(paths: Paths, folder: str, root: str | None, warn: Warn) -> Rules | None:
    """With a `root`, a link may lead only to an ordinary file under it."""
    for name in _NAMES_AT_TOP if root in (None, folder) else _NAMES:
        file = os.path.join(folder, name)
        if not os.path.lexists(file):
            continue
        real = os.path.realpath(file)
        if root and real != file and not _may_follow(paths, real, root):
            warn(f"{file} links out of the project or to a secret, so it was not read.")
        elif text := read_start(real, MAX_RULES_CHARS + 1, warn).rstrip().lstrip("\n"):
            return Rules(file, folder if root else "", text)
    return None


def _may_follow(paths: Paths, target: str, root: str) -> bool:
    in_git = ".git" in os.path.relpath(target, root).split("/")
    return within(target, root) and not in_git and not HiddenPaths(paths, [root]).skips(target)


def _fit(found: Iterable[Rules | None], sent: Collection[str], limit: int, warn: Warn) -> list[Rules]:
    """Each file once. The longest are cut first, so that one long file cannot crowd out the others."""
    seen = {os.path.realpath(file) for file in sent}
    rules: list[Rules] = []
    for each in found:
        if each and (real := os.path.realpath(each.file)) not in seen:
            seen.add(real)
            rules.append(each)
    room = limit
    for done, at in enumerate(sorted(range(len(rules)), key=lambda at: len(rules[at].text))):
        share, (file, scope, text) = room // (len(rules) - done), rules[at]
        if len(text) > share:
            warn(f"Only the first {share:,} characters of {file} are sent: rules can have {limit:,} in all.")
            rules[at] = Rules(file, scope, f"{text[:share]}\n[The rest of {file} is left out.]")
        room -= min(len(text), share)
    return rules
