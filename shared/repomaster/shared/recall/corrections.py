"""Later messages about the names in a passage. They may correct it without sharing a word with the question."""

import math
import re
from collections import defaultdict

import numpy as np

from repomaster.shared.recall.columns import Array, Columns
from repomaster.shared.recall.entries import CHANGES, SAID, USER, speaks_of_change
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.query import Query, Scope
from repomaster.shared.recall.terms import is_stop_word, quoted

_WORD = re.compile(r"([.!?\n]\W*|^\W*)?\b(\w[\w./-]*\w)")
_MOST_WORDS = 8
_FEW_HOLDERS = 3  # later mentions of a name that are all sent, whatever their wording
_BRIEF_WORDS, _BRIEF_CHARS = 4, 1500
_SAME_SUBJECT = 0.45  # a cosine
_READ = 60  # passages that hold one word
_READ_FOR_CHANGES = 1000  # that hold a name which has more
_COMMON_SHARE = {True: 0.03, False: 0.002}  # above it a name, or another word, says too little
_EXAMINED = 16
_SENT = 2


def corrections_of(index: Index, query: Query, scope: Scope, passages: list[int]) -> list[int]:
    """A correction of the first may have been corrected in its turn."""
    mentions = [mention for passage in passages for mention in _later_mentions(index, query, scope, passage)]
    if mentions and mentions[0][1]:
        mentions += [each for each in _later_mentions(index, query, scope, mentions[0][0])[:1] if each[1]]
    return [passage for passage, _ in mentions]


def _later_mentions(index: Index, query: Query, scope: Scope, passage: int) -> list[tuple[int, bool]]:
    """The likeliest corrections of a passage, each with whether its wording speaks of a change."""
    columns, source = index.columns, int(index.columns.entry_of[passage])

    def later(ids: Array) -> list[int]:
        owners = columns.entry_of[ids]
        # Somewhere in a long reply there is always an "instead", and an agent's asides are full of them.
        may_correct = (columns.traits[owners] & USER > 0) | (columns.chars[owners] <= _BRIEF_CHARS)
        may_correct &= columns.kind[ids] == SAID
        chosen: list[int] = ids[
            scope.allowed[owners] & may_correct & _is_after(columns, owners, source)
        ].tolist()
        return chosen

    weights: dict[int, float] = defaultdict(float)
    certain: set[int] = set()
    frequent: dict[str, float] = {}
    seldom: set[int] = set()  # those that share some word with it which few later passages have
    words = _telling_words(index.passages([passage])[passage].text, query)
    for word, is_name in words.items():
        ids = index.holders(quoted(word), _READ)
        share = len(ids) / (columns.passages - (ids[-1] if len(ids) == _READ else 0))
        if not len(ids) or (share > _COMMON_SHARE[is_name] and len(ids) > 2 * _FEW_HOLDERS):
            continue
        weight = math.log1p(1 / share) * (1 if is_name else 0.5)
        if len(ids) == _READ:
            frequent |= {word: weight} if is_name else {}
            continue
        holders = later(ids)
        if len(set(columns.entry_of[holders])) <= _FEW_HOLDERS:
            # In a brief statement, any word that the question lacks may be the answer, capitalized or not.
            (certain if is_name or len(words) <= _BRIEF_WORDS else seldom).update(holders)
        for holder in holders:
            weights[holder] += weight
    if frequent:
        ids = index.holders(" OR ".join(map(quoted, frequent)), _READ_FOR_CHANGES)
        for holder in later(ids[columns.traits[columns.entry_of[ids]] & CHANGES > 0])[:_READ]:
            weights[holder] += max(frequent.values())
    if not weights:
        return []

    ids = np.array(list(weights))
    scores = np.array(list(weights.values())) + 2.0 * (columns.traits[columns.entry_of[ids]] & USER > 0)
    if (embedded := index.vectors.present(columns.passages))[passage]:
        vector = index.vectors.matrix(np.array([passage]))[0]
        cosines = index.vectors.cosines(vector, ids) * embedded[ids]
        scores += 8 * cosines
        certain |= seldom.intersection(ids[cosines >= _SAME_SUBJECT].tolist())
    examined = ids[np.lexsort((-columns.moment[columns.entry_of[ids]], -scores))[:_EXAMINED]].tolist()
    changes = {id for id, stored in index.passages(examined).items() if speaks_of_change(stored.text)}
    ranked = sorted(examined, key=lambda id: (id not in changes) + (id not in certain))
    return [(id, id in changes) for id in ranked if id in changes or id in certain][:_SENT]


def _telling_words(text: str, query: Query) -> dict[str, bool]:
    """Each with whether it looks like a name. Names come first, and then the longest."""
    words: dict[str, bool] = {}
    for match in _WORD.finditer(text):
        word, opens_sentence = match[2], match[1] is not None
        is_name = not (word[1:] if opens_sentence else word).islower() or not word.isalpha()
        if len(word) > 2 and not is_stop_word(word.lower()) and (is_name or word.lower() not in query.terms):
            words[word.lower()] = is_name or words.get(word.lower(), False)
    return {word: words[word] for word in sorted(words, key=lambda w: (not words[w], -len(w)))[:_MOST_WORDS]}


def _is_after(columns: Columns, ids: Array, source: int) -> Array:
    """Its own reply does not count. Between conversations, what has no time may be later."""
    same = columns.conversation[ids] == columns.conversation[source]
    gap = columns.moment[ids] - columns.moment[source]
    undated = (columns.moment[ids] == 0) | (columns.moment[source] == 0)
    follows = columns.number[ids] > columns.number[source] + (columns.traits[source] & USER > 0)
    after: Array = np.where(same, follows & ((gap >= 0) | undated), (gap > 0) | undated)
    return after
