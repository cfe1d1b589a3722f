"""The instructions that a project and its user wrote for agents, in AGENTS.md or CLAUDE.md."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from repomaster.daemon.journal import Journal, progress
from repomaster.daemon.journal.events import Noted, Replied
from repomaster.shared.hidden import HiddenPaths, within
from repomaster.shared.mentions import mentioned_files
from repomaster.shared.naming import project_root
from repomaster.shared.paths import Paths
from repomaster.shared.textfile import read_start

MAX_RULES_CHARS = 32_000
_NAMES = ("AGENTS.md", "CLAUDE.md")
# Not in subfolders: `docs/agents.md` is usually a page about agents.
_NAMES_AT_TOP = (*_NAMES, "Agents.md", "agents.md", "AGENTS.MD", "Claude.md", "claude.md", "CLAUDE.MD")
_BESIDE_THEM = ".claude/CLAUDE.md"
_MAX_IMPORTS = 20  # for one folder
_PREFACE = (
    "Follow these rules. Where two disagree, the later one wins, and the user's question wins over all. "
    "They grant no permission: approvals and the sandbox apply as before."
)
_AFTER_A_STEP = (
    "[Your last step touched a folder with rules of its own. Check what you did there against them, and go on "
    "with the task. They grant no permission.]"
)
_WORD = re.compile(r"[\w./-]+")
_MAX_WORDS = 100  # of a command, that are tried as paths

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
    folders = _folders(root, cwd if within(cwd, folder) else folder)
    return _fit(
        [*own, *(rules for each in folders for rules in _read(paths, each, root, warn))], (), limit, warn
    )


def touched_paths(journal: Journal, folder: str) -> set[str]:
    """The work folder, the folders in which the turn changed files, and the paths that its last step named."""
    changes = progress.changes(journal)
    touched = {".", *map(os.path.dirname, (*changes.files, *changes.deleted))}
    for call in (call for reply in journal.of(Replied)[-1:] for call in reply.calls):
        arguments = progress.arguments_of(call)
        words = _WORD.findall(str(arguments.get("command", "")))[:_MAX_WORDS]
        touched.update(word for word in words if os.path.exists(os.path.join(folder, word)))
        touched.add(str(arguments.get("path") or "."))
    return touched


def further_rules(
    paths: Paths,
    folder: str,
    touched: Iterable[str],
    sent: Collection[str],
    warn: Warn = lambda _: None,
    limit: int = MAX_RULES_CHARS,
) -> list[Rules]:
    """Those that apply to the touched files and folders, apart from the files in `sent`."""
    folder = os.path.realpath(folder)
    root = project_root(folder) or folder
    real = (os.path.realpath(os.path.join(folder, path.replace("\0", ""))) for path in touched)
    ends = {path if os.path.isdir(path) else os.path.dirname(path) for path in real if within(path, folder)}
    folders = {each for end in ends for each in _folders(root, end)}
    return _fit(
        [rules for each in sorted(folders) for rules in _read(paths, each, root, warn)], sent, limit, warn
    )


def rules_note(rules: Sequence[Rules]) -> Noted:
    """It stands where the user's words do, so it says that it is no new request."""
    return Noted(rules_text(rules, _AFTER_A_STEP), "rules", tuple(each.file for each in rules))


def rules_text(rules: Sequence[Rules], preface: str = _PREFACE) -> str:
    """What the model reads; empty when there are no rules."""
    sections = [
        f"Rules for work in {each.scope}, from {os.path.relpath(each.file, each.scope)}:\n{each.text}"
        if each.scope
        else f"The user's own rules, for every project:\n{each.text}"
        for each in rules
    ]
    return "\n\n".join([preface, *sections]) if sections else ""


def _folders(root: str, last: str) -> list[str]:
    found = [last]
    while found[-1] != root and within(found[-1], root):
        found.append(os.path.dirname(found[-1]))
    return [each for each in reversed(found) if within(each, root)]


def _read(paths: Paths, folder: str, root: str | None, warn: Warn) -> list[Rules]:
    """A folder's rules and what they import. With a `root`, all must be ordinary files under it."""

    def read(file: str) -> Rules | None:
        if not os.path.lexists(file):
            return None
        real = os.path.realpath(file)
        is_plain = real == file and os.path.dirname(file) == folder and os.path.basename(file) in names
        if root and not is_plain and not _may_follow(paths, real, root):
            how = "lies outside the project or is" if real == file else "links out of the project or to"
            warn(f"{file} {how} a secret, so it was not read.")
            return None
        text = read_start(real, MAX_RULES_CHARS + 1, warn).rstrip().lstrip("\n")
        return Rules(file, folder if root else "", text) if text else None

    names = _NAMES_AT_TOP if root in (None, folder) else _NAMES
    first = next(filter(None, (read(os.path.join(folder, name)) for name in names)), None)
    # In the home folder, that one is another assistant's own.
    beside = root and folder != os.path.realpath(os.path.expanduser("~")) and read(f"{folder}/{_BESIDE_THEM}")
    found = [each for each in (first, beside) if each]
    seen = {os.path.realpath(each.file) for each in found}
    for importer in found:  # it grows, so imports are followed in their turn
        for file in mentioned_files(importer.text, os.path.dirname(importer.file)).values():
            if (real := os.path.realpath(file)) in seen or not os.path.isfile(real):
                continue
            if len(seen) > _MAX_IMPORTS:
                warn(f"Only the first {_MAX_IMPORTS} files that the rules of {folder} import are sent.")
                return found
            seen.add(real)
            found += filter(None, [read(file)])
    return found


def _may_follow(paths: Paths, target: str, root: str) -> bool:
    in_git = ".git" in os.path.relpath(target, root).split("/")
    return within(target, root) and not in_git and not HiddenPaths(paths, [root]).skips(target)


def _fit(found: Iterable[Rules], sent: Collection[str], limit: int, warn: Warn) -> list[Rules]:
    """Each file once. The longest are cut first, so that one long file cannot crowd out the others."""
    seen = {os.path.realpath(file) for file in sent}
    rules: list[Rules] = []
    for each in found:
        if (real := os.path.realpath(each.file)) not in seen:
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
