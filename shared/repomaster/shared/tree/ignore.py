"""Git's ignore rules, applied without running git, whose configuration can name commands to run."""

import os
import re
from itertools import pairwise

from repomaster.shared.errors import RepoMasterError
from repomaster.shared.tree import patterns
from repomaster.shared.tree.text import read_text, split_lines

MAX_WILDCARD_PATTERNS = 5000  # that apply to one folder; each is tried on each of its files

_Verdict = tuple[int, bool]  # the number of the line that matched, and whether it ignores
_NO_MATCH = (-1, False)


class IgnoreRules:
    """The patterns of one ignore file, on top of those of the folders above it.

    Every question walks the tree again, and matching would be most of that walk. So verdicts are
    remembered, and `below` gives the same object back for as long as a file's text is the same.
    """

    def __init__(self, folder: str = "", text: str = "", above: "IgnoreRules | None" = None) -> None:
        self._folder = folder
        self._text = text
        self._above = above
        self._verdicts: dict[str, bool] = {}
        self._below: dict[str, IgnoreRules] = {}

        lines = split_lines(text) if "\n" in text else text.split("\r")
        parsed = [(number, each) for number, each in enumerate(map(patterns.parse, lines)) if each]
        # Generated ignore files list thousands of plain paths, which need no matching.
        self._literals = {
            (each.glob, each.anchored, each.only_folders): (number, each.ignores)
            for number, each in parsed
            if each.is_literal
        }
        wildcards = [(number, each) for number, each in reversed(parsed) if not each.is_literal]
        self._wildcard_count: int = len(wildcards) + (above._wildcard_count if above else 0)
        if self._wildcard_count > MAX_WILDCARD_PATTERNS:
            raise RepoMasterError(
                f"More than {MAX_WILDCARD_PATTERNS:,} ignore patterns with wildcards apply to {folder}; "
                "shorten its .gitignore."
            )
        self._wildcards: list[tuple[int, patterns.Pattern, re.Pattern[str]]] = [
            (number, each, regex) for number, each in wildcards if (regex := patterns.translate(each))
        ]

    def below(self, folder: str, file: str = ".gitignore") -> "IgnoreRules":
        """These rules and those that `file` gives to `folder`, an absolute path that ends in a slash."""
        text = read_text(folder, file)
        if not text:
            return self
        known = self._below.get(folder + file)
        if known is None or known._text != text:
            known = self._below[folder + file] = IgnoreRules(folder, text, self)
        return known

    def ignores(self, path: str) -> bool:
        """`path` is absolute, and ends in a slash if it is a folder."""
        if self._above is None:
            return False
        if path not in self._verdicts:
            rules, verdict = self, _NO_MATCH
            while rules._above and (verdict := rules._last_match(path)) == _NO_MATCH:
                rules = rules._above
            self._verdicts[path] = verdict[1]
        return self._verdicts[path]

    def _last_match(self, path: str) -> _Verdict:
        is_folder = path.endswith("/")
        relative = path.removeprefix(self._folder).removesuffix("/")
        name = relative.rpartition("/")[2]
        literal = max(
            self._literals.get((text, anchored, only_folders), _NO_MATCH)
            for text, anchored in ((name, False), (relative, True))
            for only_folders in {False, is_folder}
        )
        for number, (_, ignores, only_folders, anchored), regex in self._wildcards:
            if regex.fullmatch(relative if anchored else name) and (is_folder or not only_folders):
                return max(literal, (number, ignores))
        return literal


def inherited(empty: IgnoreRules, root: str) -> IgnoreRules:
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
