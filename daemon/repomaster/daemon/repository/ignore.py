"""Git's ignore rules, applied without running git, whose configuration can name commands to run."""

import os
from contextlib import suppress
from itertools import pairwise

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from repomaster.daemon.repository.source import read_text, split_lines


class Rules:
    """The patterns of one ignore file, on top of those of the folders above it.

    Every question walks the tree again, and matching would be most of that walk. So verdicts are
    remembered, and `below` gives the same object back for as long as a file's text is the same.
    """

    def __init__(self, folder: str = "", text: str = "", above: "Rules | None" = None) -> None:
        self._folder = folder
        self._text = text
        self._above = above
        self._spec = _compile(text)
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
            verdict = self._spec.check_file(path.removeprefix(self._folder)).include
            self._verdicts[path] = self._above.ignores(path) if verdict is None else verdict
        return self._verdicts[path]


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


def _compile(text: str) -> GitIgnoreSpec:
    patterns = []
    for line in split_lines(text):
        with suppress(ValueError):  # git passes over a malformed line too
            patterns.append(GitIgnoreSpecPattern(line))
    return GitIgnoreSpec(patterns)
