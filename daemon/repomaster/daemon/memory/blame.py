"""Which sessions wrote a file or a line. Lines are known by their content, so they may have moved since."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from repomaster.daemon.memory.audience import Audience, Session
from repomaster.daemon.memory.cache import restarting
from repomaster.daemon.memory.catalog import Catalog
from repomaster.daemon.memory.tables import Numbered, Tables
from repomaster.shared.errors import RepoMasterError, UsageError
from repomaster.shared.hidden import HiddenPaths, within
from repomaster.shared.messages import well_formed
from repomaster.shared.naming import project_root
from repomaster.shared.paths import Paths
from repomaster.shared.protocol.memory import Author
from repomaster.shared.recall.passages import beginning
from repomaster.shared.report import Reporter
from repomaster.shared.timeline import timestamp
from repomaster.shared.tree.text import read_text, split_lines
from repomaster.shared.work import after_asides, file_and_line, line_hash

_WORD_CHARACTER = re.compile(r"\w")
_TELLING_CHARS = 30  # letters and digits; so many make a line its author's own
_TRIVIAL = 0.3  # of that, as in `} else {`
_NEIGHBOURS = 4  # on each side
# How much must match, in telling lines, where the edit was to another path.
_MOVED_LINE, _MOVED_FILE = 1.4, 3.0
_DISTINCTIVE_CHARS = 40  # letters and digits; so many need no neighbour
_MOVED_SHARE = 0.5  # of the edit or of the file
_ELSEWHERE, _SAME_PATH, _SAME_FILE = range(3)  # the second may be in another project; the third is not
_AUTHORS = 5
_REQUEST_CHARS, _TEXT_CHARS = 500, 1500


class Target(NamedTuple):
    file: str
    path: str  # from the top of its repository, or else from the root
    lines: Sequence[str]
    line: int  # from 1; 0 is the whole file


class _Line(NamedTuple):
    hash: str
    weight: float


class _Edit(NamedTuple):
    session: Session
    number: int  # of its message
    path: str
    nearness: int
    added: Set[str]


async def read_target(file: str, line: int, paths: Paths, folder: str = "") -> Target:
    """A file that is gone can still be known by its path. A model may name only one in its work `folder`."""
    if "\0" in file:
        raise UsageError("A path cannot hold a null character.")
    file, line = (file, line) if line else file_and_line(os.path.join(folder, file))
    file = os.path.realpath(os.path.join(folder, file))
    if folder and (not within(file, os.path.realpath(folder)) or HiddenPaths(paths, [folder]).skips(file)):
        raise RepoMasterError(f"{file} is hidden, or outside the work folder.")
    root = project_root(os.path.dirname(file)) or "/"
    text = await asyncio.to_thread(read_text, root, path := os.path.relpath(file, root))
    if text is None and os.path.exists(file):
        raise RepoMasterError(f"{file} is no text file that can be read.")
    if text is None and line:
        raise RepoMasterError(f"There is no file {file}.")
    if not 0 <= line <= len(lines := split_lines(text or "")):
        raise UsageError(f"{file} has {len(lines):,} lines, so there is no line {line}.")
    return Target(file, path, lines, line)


@restarting
async def find_authors(
    catalog: Catalog, target: Target, audience: Audience, reporter: Reporter
) -> tuple[list[Author], tuple[str, ...]]:
    """The likeliest first, and none if it is not known. With the ids of the messages that they quote."""
    await catalog.files.scan()
    tables = await catalog.refreshed(reporter)
    return await catalog.cache.run(tables, _authors, tables, target, audience)


def _authors(tables: Tables, target: Target, audience: Audience) -> tuple[list[Author], tuple[str, ...]]:
    lines = [
        _Line(line_hash(text), min(len(_WORD_CHARACTER.findall(text)) / _TELLING_CHARS, 1))
        for text in target.lines
    ]
    edits = [
        _Edit(session, number, path, _nearness(path, session, target, audience), set(added))
        for session, number, files in tables.edits()
        if audience.recalls(session)
        for path, added in files.items()
    ]
    if target.line:
        scored = list(_score_line(edits, lines, target.line - 1)) or _score_moved_alone(edits, target)
    else:
        scored = list(_score_file(edits, lines))
    authors: dict[int, Author] = {}
    quotes: list[str] = []
    # Among equals the latest wrote what is there now, and a fork only repeats its origin.
    for _, edit in sorted(scored, key=lambda pair: (pair[0], *_recency(tables, pair[1])), reverse=True):
        session = edit.session
        if (
            len(authors) < _AUTHORS
            and session.key not in authors
            and tables.id_at(session, edit.number) not in quotes
        ):
            authors[session.key] = _author(session, turn := tables.turn(session, edit.number), edit.number)
            quotes += [session.title_from, *(message["id"] for _, message in turn)]
    return list(authors.values()), tuple(dict.fromkeys(filter(None, quotes)))


def _nearness(edited: str, session: Session, target: Target, audience: Audience) -> int:
    """An edit's path is from the top of its checkout, or from the session's folder if that was not known."""
    whole = os.path.normpath(os.path.join("/", session.cwd, edited))
    if whole == target.file and not (audience.projects and session.projects):
        return _SAME_FILE
    shorter, longer = sorted((f"/{edited.lstrip('/')}", f"/{target.path}"), key=len)
    # Of two paths that end alike, the longer may name another file in a subfolder.
    is_rooted = whole.endswith(f"/{target.path}") and (
        os.path.isabs(edited) or len(edited) <= len(target.path)
    )
    if not (longer.endswith(shorter) and (is_rooted or target.file == f"/{target.path}")):
        return _ELSEWHERE
    if not (audience.projects and session.projects):
        return _SAME_PATH
    return _ELSEWHERE if audience.projects.isdisjoint(session.projects) else _SAME_FILE


def _score_line(edits: Iterable[_Edit], lines: Sequence[_Line], at: int) -> Iterable[tuple[float, _Edit]]:
    """The line itself must be in the edit. A trivial one may instead lie between two that are."""
    own = lines[at]
    sides = [
        [each for each in side if each.hash][:_NEIGHBOURS] for side in (lines[:at][::-1], lines[at + 1 :])
    ]
    for edit in edits:
        near = [
            sum(each.weight / distance for distance, each in enumerate(side, 1) if each.hash in edit.added)
            for side in sides
        ]
        has_it = own.hash in edit.added
        if own.weight >= _TRIVIAL:
            is_written = has_it
        else:
            is_between = all(not side or side[0].hash in edit.added for side in sides)
            is_written = any(near) and (has_it or is_between)
        if is_written and (edit.nearness or own.weight * has_it + sum(near) >= _MOVED_LINE):
            yield 2 * bool(edit.nearness) + has_it + sum(near), edit


def _score_moved_alone(edits: Iterable[_Edit], target: Target) -> list[tuple[float, _Edit]]:
    """A long line that was written to one file only, and has left it. Of two copies either may be older."""
    wanted = line_hash(text := target.lines[target.line - 1])
    writers = [edit for edit in edits if wanted in edit.added]
    if len(_WORD_CHARACTER.findall(text)) < _DISTINCTIVE_CHARS or len({edit.path for edit in writers}) != 1:
        return []
    for root in {target.file.removesuffix(target.path), *(edit.session.cwd or "/" for edit in writers)}:
        origin = read_text(os.path.realpath(root), writers[0].path) or ""
        if wanted in map(line_hash, split_lines(origin)):
            return []
    return [(1, edit) for edit in writers]


def _score_file(edits: Iterable[_Edit], lines: Sequence[_Line]) -> Iterable[tuple[float, _Edit]]:
    """A session counts by how much of the file it wrote, and is shown by the turn that wrote most."""
    weights, by_session = dict(lines), defaultdict(list)
    for edit in edits:
        kept = edit.added & weights.keys()
        weight = sum(map(weights.__getitem__, kept))
        is_moved = weight >= _MOVED_FILE and len(kept) >= _MOVED_SHARE * min(len(edit.added), len(weights))
        if edit.nearness == _SAME_FILE or (edit.nearness and weight >= 1) or is_moved:
            by_session[edit.session.key].append((weight, kept, edit))
    for found in by_session.values():
        written = set().union(*(kept for _, kept, _ in found))
        yield sum(map(weights.__getitem__, written)), max(reversed(found), key=lambda each: each[0])[2]


def _recency(tables: Tables, edit: _Edit) -> tuple[float, bool, int]:
    message = tables.message(tables.listings[edit.session.address].key, edit.number)
    return timestamp(message) or 0.0, not edit.session.parent, edit.number


def _author(session: Session, turn: Numbered, number: int) -> Author:
    request, edit = turn[0][1], dict(turn)[number]
    conclusion = next(
        message for _, message in reversed(turn) if message["role"] != "user" or message is edit
    )
    return Author(
        session=session.id,
        title=session.title,
        time=edit.get("time"),
        request=beginning(well_formed(request["content"]), _REQUEST_CHARS)
        if request["role"] == "user"
        else "",
        text=beginning(well_formed(after_asides(conclusion) or conclusion["content"]), _TEXT_CHARS),
        id=edit["id"],
    )
