"""Which earlier sessions bear on a new task. `tests/benchmarks/briefs.py` measures the mix."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from repomaster.daemon.memory.audience import Session
from repomaster.shared.recall.terms import is_stop_word

SESSIONS = 3
# Against 1 for the session whose files' names have most of the prompt's words.
_TEXT, _SAME_BRANCH, _LATEST, _MANY_FILES, _SAME_FILES = 0.5, 0.7, 0.4, 0.5, -0.7
_HALF_LIFE = 10  # sessions
_MANY = 20  # files
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W_][^\W_A-Z]+")  # also the parts of a camelCase name


def choose(
    sessions: Sequence[Session],
    prompt: str,
    branch: str,
    matches: Mapping[str, float],
    first: Sequence[Session],
) -> list[Session]:
    """`first`, and the best of `sessions`, which come latest first. `matches` has their texts' scores by id."""
    named, best_match = _named_by(prompt, sessions), max(matches.values(), default=0) or 1
    worth = {
        session: named[age]
        + _TEXT * matches.get(session.id, 0) / best_match
        + _SAME_BRANCH * bool(branch and session.branch == branch)
        + _LATEST * 0.5 ** (age / _HALF_LIFE)
        + _MANY_FILES * math.log1p(min(len(session.files), _MANY)) / math.log1p(_MANY)
        for age, session in enumerate(sessions)
    }
    chosen = list(first[:SESSIONS])
    while len(chosen) < SESSIONS and (left := [each for each in worth if each not in chosen]):
        # A second session on the same files would add little.
        covered = {path for session in chosen for path in session.files}
        chosen.append(max(left, key=lambda each: worth[each] + _SAME_FILES * _share(each.files, covered)))
    return chosen


def words_of(text: str) -> set[str]:
    return {word for word in set(map(str.lower, _WORD.findall(text))) if not is_stop_word(word)}


def _named_by(prompt: str, sessions: Sequence[Session]) -> list[float]:
    """From 0 to 1. A word counts for more the fewer sessions have it in a path."""
    asked = words_of(prompt)
    in_path = {path: words_of(path) & asked for path in {path for each in sessions for path in each.files}}
    shared = [{word for path in session.files for word in in_path[path]} for session in sessions]
    holders = Counter(word for words in shared for word in words)
    scores = [math.fsum(math.log1p(len(sessions) / holders[word]) for word in words) for words in shared]
    best = max(scores, default=0) or 1
    return [score / best for score in scores]


def _share(files: Sequence[str], covered: set[str]) -> float:
    return len(covered.intersection(files)) / max(len(files), 1)
