"""What a question recalls, and what a search finds."""

from dataclasses import replace

import numpy as np

from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.corrections import later_mentions
from repomaster.shared.recall.digest import add_digest, asks_only_about_period
from repomaster.shared.recall.entries import USER
from repomaster.shared.recall.features import Candidates, find_candidates
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.packing import Excerpt, Selection
from repomaster.shared.recall.passages import PASSAGE_CHARS
from repomaster.shared.recall.query import Query, Scope, days_asked_for
from repomaster.shared.recall.ranking import chances
from repomaster.shared.recall.relevance import confident_matches, has_a_link, is_related, names_its_subject
from repomaster.shared.recall.terms import asks_what_we_did, question_terms, refers_back

LENGTH_POWER = 0.85  # a message's worth is its chance over this power of its length
LEAST_CHANCE = 0.001  # as a share of the best one
_FRAME_CHARS = 40  # about what a message's label and heading add
_WHOLE = 0.5  # of the room: a message up to this size is not cut while it fits
_STRONG_MATCH, _REPLY_CHANCE = 0.85, 0.3
_CORRECTED = 2  # how many of the best passages are followed up
_CORRECTIONS = 0.25  # of the room
_CONSIDERED = 200
_CONFIDENT = 3
_SHORT_REQUEST_CHARS = 200


def recall(
    index: Index,
    query: Query,
    scope: Scope,
    selection: Selection,
    *,
    only_if_related: bool = True,
    cautious: bool = False,
    mid_topic: bool = False,
) -> None:
    """Add what the question needs to the selection.

    `cautious` takes only a few clear matches. `mid_topic` says that recent turns go with the question.
    """
    columns = index.columns
    days = days_asked_for(query, columns, scope)
    during = scope.allowed
    if days:
        during = (
            during
            & (columns.day[: columns.entries] >= days.start)
            & (columns.day[: columns.entries] < days.stop)
        )
        if asks_only_about_period(query):
            add_digest(index, np.flatnonzero(during), selection)
            return
    found = None
    if days and asks_what_we_did(query.text):
        found = find_candidates(index, query, replace(scope, allowed=during), days)
        if found and not has_a_link(found).any():
            found = None
    found = found or find_candidates(index, query, scope, days)
    if found is None:
        return
    if mid_topic and refers_back(query.text) and not names_its_subject(found):
        return  # it is about the last answer, and old passages would lead off the subject
    if cautious:
        _take_confident(index, query, scope, found, selection)
    elif not only_if_related or is_related(index, found, query):
        _take_worthwhile(index, query, scope, found, selection)


def search(index: Index, query: Query, scope: Scope, limit: int) -> list[tuple[Excerpt, float]]:
    """The best passage of each of the best messages, with a score from 0 to 1.

    The first ones are followed by their corrections, which share their score.
    """
    days = days_asked_for(query, index.columns, scope)
    found = find_candidates(index, query, scope, days)
    if found is None:
        return []
    # Whoever searches may want a passage of a long reply, which is seldom worth sending unasked.
    scores = np.sqrt(chances(found)) * found.match**2 * has_a_link(found)
    if days and asks_only_about_period(query):
        scores = chances(found) * found.features["in_period"]
    best = _distinct(index, found, np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)], 4 * limit)
    hits: dict[int, tuple[int, float]] = {}  # each entry's passage and score
    for place, at in enumerate(best):
        passage = int(found.passage[at])
        corrections = _corrections(index, query, scope, [passage]) if place < _CORRECTED else []
        for each in (passage, *corrections):
            hits.setdefault(int(index.columns.entry_of[each]), (each, float(scores[at])))
    selection, kept = Selection(index, 2**62, lambda _: 0), list(hits.values())[:limit]
    for passage, _ in kept:
        selection.add_passage(passage)
    return list(zip(selection.excerpts(), (score for _, score in kept), strict=True))


def _take_worthwhile(
    index: Index, query: Query, scope: Scope, found: Candidates, selection: Selection
) -> None:
    columns, room, chance = index.columns, selection.room, chances(found)
    linked = has_a_link(found)
    beside_a_link = np.isin(found.around, found.entries[linked]).any(axis=1)
    chance *= linked | beside_a_link | found.features["in_period"]

    # The best match comes whatever its size, and so does the best passage of the reply that it asked for.
    best = int(np.lexsort((chance, found.match))[-1])
    selection.add_passage(int(found.passage[best]))
    if (reply := _reply(index, found, best)) is not None:
        selection.add_passage(int(found.passage[reply]))
    # Labelled data seldom counts a reply as evidence, but it is often where the decision stands.
    for asked in np.flatnonzero(found.match >= _STRONG_MATCH).tolist():
        if (reply := _reply(index, found, asked)) is not None:
            chance[reply] = max(chance[reply], _REPLY_CHANCE * chance[asked])
    leaders = dict.fromkeys([best, *np.argsort(-chance * linked)[: min(_CORRECTED, linked.sum())].tolist()])
    _add_corrections(index, query, scope, found.passage[list(leaders)[:_CORRECTED]].tolist(), selection)

    chars = columns.chars[found.entries]
    by_worth = np.argsort(-chance / (chars + _FRAME_CHARS) ** LENGTH_POWER, kind="stable")
    order = _distinct(index, found, by_worth[chance[by_worth] > LEAST_CHANCE * chance.max()], _CONSIDERED)
    for at, entry, length in zip(order, found.entries[order].tolist(), chars[order].tolist(), strict=True):
        if min(length, PASSAGE_CHARS // 3) > selection.room:
            continue
        if not selection.add_whole(entry, _WHOLE * room) and linked[at]:
            selection.add_passage(int(found.passage[at]))


def _take_confident(
    index: Index, query: Query, scope: Scope, found: Candidates, selection: Selection
) -> None:
    confident = np.flatnonzero(confident_matches(found))
    best = confident[np.argsort(-found.match[confident], kind="stable")][: 3 * _CONFIDENT].tolist()
    # A small model copies the old reply to a request like this one, whatever the subject is now.
    texts = index.passages(found.passage[best].tolist())
    repeated = [
        at for at in best if found.features["by_user"][at] and _is_like(texts[found.passage[at]].text, query)
    ]
    stale = {*repeated, *(_reply(index, found, at) for at in repeated)}
    if not (best := [at for at in best if at not in stale][:_CONFIDENT]):
        return
    room = selection.room
    selection.add_passage(int(found.passage[best[0]]))
    # Past the best match, a slow model gets only a fraction of the room.
    selection.room = max(min(selection.room, selection.room - room + room // 3), 0)
    _add_corrections(index, query, scope, [int(found.passage[best[0]])], selection, share=1.0)
    for at in (_reply(index, found, best[0]), *best[1:]):
        if at is not None:
            selection.add_passage(int(found.passage[at]))


def _is_like(request: str, query: Query) -> bool:
    """The same request, or one that differs only in what "it" is: "Write a test for the parser"."""
    if len(request) > _SHORT_REQUEST_CHARS:
        return False
    words, asked = (text.lower().strip(".?! ").split() for text in (request, query.text))
    if words == asked or (refers_back(query.text) and words[:3] == asked[:3]):
        return True
    return "?" in request and set(question_terms(request)) == query.terms.keys()


def _add_corrections(
    index: Index,
    query: Query,
    scope: Scope,
    passages: list[int],
    selection: Selection,
    share: float = _CORRECTIONS,
) -> None:
    floor = selection.room * (1 - share)
    for number, passage in enumerate(_corrections(index, query, scope, passages)):
        if number == 0 or selection.room - index.columns.passage_chars[passage] >= floor:
            selection.add_passage(passage)


def _corrections(index: Index, query: Query, scope: Scope, passages: list[int]) -> list[int]:
    """A correction of the first may have been corrected in its turn."""
    mentions = [mention for passage in passages for mention in later_mentions(index, query, scope, passage)]
    if mentions and mentions[0][1]:
        mentions += [each for each in later_mentions(index, query, scope, mentions[0][0])[:1] if each[1]]
    return [passage for passage, _ in mentions]


def _reply(index: Index, found: Candidates, at: int) -> int | None:
    """The candidate that answers this one."""
    following = found.around[at, found.around.shape[1] // 2 + 1]
    if not found.features["by_user"][at] or index.columns.traits[following] & USER:
        return None
    return next(iter(np.flatnonzero(found.entries == following).tolist()), None)


def _distinct(index: Index, found: Candidates, order: Array, most: int) -> list[int]:
    """The first of each set of candidates with the same text, as forks and repeated questions leave them."""
    order = order[:most]
    passages, chars = found.passage[order].tolist(), index.columns.chars[found.entries[order]].tolist()
    hashes = index.hashes(passages)
    first: dict[tuple[int, int], int] = {}
    for at, passage, length in zip(order.tolist(), passages, chars, strict=True):
        first.setdefault((hashes[passage], length), at)
    return list(first.values())
