"""Git's ignore rules, applied without running git, whose configuration can name commands to run."""

import os
import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from repomaster.daemon.repository.source import read_text, split_lines


class _Pattern(NamedTuple):
    regex: re.Pattern[str]
    ignores: bool
    only_folders: bool


class Rules:
    """The patterns of one ignore file, on top of those of the folders above it.

    Every question walks the tree again, and matching would be most of that walk. So verdicts are
    remembered, and `below` gives the same object back for as long as a file's text is the same.
    """

    def __init__(self, folder: str = "", text: str = "", above: "Rules | None" = None) -> None:
        self._folder = folder
        self._text = text
        self._above = above
        self._patterns = _compile(text)
        self._verdicts: dict[str, bool] = {}
        self._below: dict[str, Rules] = {}

    def below(self, folder: str, file: str = ".gitignore") -> "Rules":
        """These rules and those that `file` gives to `folder`, an absolute path that ends in a slash."""
        text = read_text(folder, file)
        if not text:
            return self
        known = self._below.get(folder + file)
        if known is None or known._text != text:
            known = self._below[folder + file] = Rules(folder, text, self)
        return known

    def ignores(self, path: str) -> bool:
        """`path` is absolute, and ends in a slash if it is a folder."""
        if self._above is None:
            return False
        if path not in self._verdicts:
            verdict = self._judge(path.removeprefix(self._folder).removesuffix("/"), path.endswith("/"))
            self._verdicts[path] = self._above.ignores(path) if verdict is None else verdict
        return self._verdicts[path]

    def _judge(self, path: str, is_folder: bool) -> bool | None:
        for regex, ignores, only_folders in reversed(self._patterns):
            # pathspec also matches what lies below a matching folder, marking it with a group. Git does
            # not: `!src` brings back the folder, and not the ignored files in it.
            if (match := regex.search(path)) and match.lastgroup is None and (is_folder or not only_folders):
                return ignores
        return None


def inherited(empty: Rules, root: str) -> Rules:
    """The rules that reach `root` from the git work tree around it, if there is one."""
    folders = [root]
    while not os.path.lexists(f"{folders[0]}.git"):
        if folders[0] == "/":
            return empty
        folders.insert(0, os.path.join(os.path.dirname(folders[0][:-1]), ""))
    rules = empty.below(folders[0], ".git/info/exclude")
    for folder, inner in pairwise(folders):
        rules = rules.below(folder)
        if rules.ignores(inner):
            # The user asked about an ignored folder, so it is a project of its own.
            return empty
    return rules


def _compile(text: str) -> list[_Pattern]:
    patterns = []
    for line in split_lines(text):
        only_folders = line.rstrip().endswith("/")
        with suppress(ValueError, re.error):  # git passes over a malformed line too
            pattern = GitIgnoreSpecPattern(line.rstrip()[:-1] if only_folders else line)
            if pattern.regex is not None:
                patterns.append(_Pattern(pattern.regex, bool(pattern.include), only_folders))
    return patterns
