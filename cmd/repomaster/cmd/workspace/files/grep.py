"""Searching files for a pattern. The search runs as a child process, which a time limit can end."""

import fnmatch
import itertools
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

from repomaster.cmd import process
from repomaster.cmd.workspace.boundary import Boundary
from repomaster.cmd.workspace.files.reading import load_text
from repomaster.cmd.workspace.outcome import Outcome, Refusal
from repomaster.cmd.workspace.sandbox import environment
from repomaster.shared.checkpoints.scan import is_generated
from repomaster.shared.messages import clip
from repomaster.shared.paths import Paths

SECONDS = 10.0
_MAX_MATCHES = 200
_MAX_CHARS = 16_000
_MAX_LINE_CHARS = 300
_CLASSES = {"space": r"\s", "blank": r" \t", "digit": "0-9", "xdigit": "0-9A-Fa-f", "punct": r"!-/:-@\[-`{-~"}
_CLASSES |= {"alpha": "A-Za-z", "alnum": "A-Za-z0-9", "upper": "A-Z", "lower": "a-z"}


class GrepRequest(NamedTuple):
    pattern: str
    path: str = "."
    glob: str = ""
    ignore_case: bool = False
    context: int = 0  # lines before and after each match
    files_only: bool = False


def grep(boundary: Boundary, paths: Paths, search: GrepRequest) -> Outcome:
    if not search.pattern:
        raise Refusal("`pattern` is empty.")
    os.stat(boundary.readable(search.path))
    job = json.dumps([search, boundary.folder, boundary.inputs, paths, boundary.output])
    # The child has to decode file names as we do, or it would not know the hidden ones.
    python = [sys.executable, "-X", f"utf8={sys.flags.utf8_mode}", "-W", "ignore", "-P"]
    line = [*python, "-c", f"from {__name__} import main; main()", job]
    finished = process.run(process.Program(line, os.environ, contained=True), SECONDS)
    found = finished.data.decode(errors="replace").rstrip("\n")
    if finished.status is None:
        advice = f"[The search was stopped after {SECONDS:g} s. Simplify the pattern or name a subfolder.]"
        return Outcome(f"{found}\n{advice}".lstrip("\n"), ok=False)
    if finished.status:
        raise Refusal(f"The search failed: {found.splitlines()[-1] if found else 'it was killed'}")
    return Outcome(found)


def _report(boundary: Boundary, search: GrepRequest) -> Iterator[str]:
    flags = re.MULTILINE | (re.IGNORECASE if search.ignore_case else 0)
    try:
        pattern = re.compile(re.sub(r"\[:(\w+):\]", _translate_class, search.pattern), flags)
    except re.error as error:
        pattern = re.compile(re.escape(search.pattern), flags)
        yield f"[Searched for as plain text, since it is no regular expression: {error}.]"
    count, room = 0, _MAX_CHARS
    for path in _files(boundary, boundary.readable(search.path)):
        label = boundary.label(path)
        if search.glob and not _matches_glob(label, search.glob):
            continue
        for row, is_match in _rows(path, label, pattern, search):
            count, room = count + is_match, room - len(row)
            if count > _MAX_MATCHES or room < 0:
                yield "[There are more matches. Narrow the pattern, `path` or `glob`.]"
                return
            yield row
    if not count:
        yield "No matches. Ignored, binary and secret files were not searched."


def _translate_class(named: re.Match[str]) -> str:
    """Python would read grep's `[[:space:]]` as a set of letters."""
    return _CLASSES.get(named[1], named[0])


def _rows(path: str, label: str, pattern: re.Pattern[str], search: GrepRequest) -> Iterator[tuple[str, bool]]:
    """One file's rows as grep prints them, each with whether it is a match."""
    try:
        text = load_text(path, path)
    except (Refusal, OSError):
        return
    matches = dict(itertools.islice(_matching_lines(text, pattern), _MAX_MATCHES + 1))
    if search.files_only:
        yield from [(label, True)] if matches else []
        return
    lines = text.removesuffix("\n").split("\n") if matches else []
    near = {number + step for number in matches for step in range(-search.context, search.context + 1)}
    for number in sorted(number for number in near if 1 <= number <= len(lines)):
        if search.context and number - 1 not in near and number > min(matches):
            yield "--", False
        if number in matches:
            yield f"{label}:{number}:{matches[number]}", True
        else:
            yield f"{label}-{number}-{clip(lines[number - 1], _MAX_LINE_CHARS)}", False


def _matching_lines(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    number, counted, position = 1, 0, 0
    while position < len(text) and (match := pattern.search(text, position)):
        start = text.rfind("\n", 0, match.start()) + 1
        end = text.find("\n", match.start())
        end = len(text) if end < 0 else end
        number, counted, position = number + text.count("\n", counted, start), start, end + 1
        # A match such as that of `^\s*def` can begin on an earlier line; only one within a line counts.
        if start < len(text) and (match := pattern.search(text, start, end)):
            first = max(start, min(match.start() - _MAX_LINE_CHARS // 3, end - _MAX_LINE_CHARS))
            last = min(end, first + _MAX_LINE_CHARS)
            yield number, "..." * (first > start) + text[first:last] + "..." * (last < end)


def _matches_glob(label: str, glob: str) -> bool:
    if choice := re.fullmatch(r"(.*?)\{([^{}]*)\}(.*)", glob):
        return any(_matches_glob(label, choice[1] + each + choice[3]) for each in choice[2].split(","))
    # Here `*` crosses slashes, so `**/` only has to be allowed to match nothing.
    return any(fnmatch.fnmatchcase(f"/{label}", f"*/{form}") for form in (glob, glob.replace("**/", "")))


def _files(boundary: Boundary, root: str) -> Iterator[str]:
    if not os.path.isdir(root):
        yield root
        return
    ignored = _ignored_by_git(root)

    def wanted(path: str) -> bool:
        unwanted = path.endswith("/.git") or path in ignored or os.path.islink(path)
        return not (unwanted or boundary.hidden.skips(path))

    for folder, subfolders, names in os.walk(root):
        inside = [(name, os.path.join(folder, name)) for name in sorted(subfolders)]
        subfolders[:] = [name for name, path in inside if wanted(path) and not is_generated(path)]
        yield from filter(wanted, (os.path.join(folder, name) for name in sorted(names)))


def _ignored_by_git(root: str) -> set[str]:
    """Nothing, when the folder itself is ignored: then it was named on purpose."""
    if not shutil.which("git"):
        return set()
    line = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--ignored"]
    line += ["--exclude-standard", "--directory"]
    program = process.Program(line, environment.inherited(os.environ), root, contained=True)
    status, data = process.run(program, SECONDS / 3)
    names = os.fsdecode(data).split("\0") if status == 0 else []
    return {os.path.join(root, name.rstrip("/")) for name in names}


def main() -> None:
    """The child process."""
    search, folder, inputs, paths, output = json.loads(sys.argv[1])
    for row in _report(Boundary(folder, inputs, Paths(*paths), output), GrepRequest(*search)):
        os.write(1, f"{row}\n".encode(errors="surrogateescape"))  # unbuffered, to survive the time limit
