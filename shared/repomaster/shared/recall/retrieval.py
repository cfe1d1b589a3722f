"""What a question recalls, and what a search finds."""

from collections import Counter
from dataclasses import replace

import numpy as np

from repomaster.shared.recall import intent, relevance
from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.corrections import corrections_of
from repomaster.shared.recall.digest import add_digest, add_ending, latest_session
from repomaster.shared.recall.entries import ACTION, ASKS, DURING, FAILURE, SAID, USER
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.packing import Excerpt, Selection, by_message
from repomaster.shared.recall.passages import PASSAGE_CHARS
from repomaster.shared.recall.query import Query, Scope, in_period
from repomaster.shared.recall.ranking import Candidates, find_candidates
from repomaster.shared.recall.relevance import Verdict
from repomaster.shared.recall.terms import question_terms
from repomaster.shared.recall.transcript import label

HIT_CHARS = 1500
_HITS_A_MESSAGE = 2
_SAME_MEANING, _SCORE_POWER = 0.7, 0.15  # a cosine; and what turns odds back into about a share of the match
_ALWAYS_USED, _USED_SHARE = 8000, 0.49  # of the room. More seldom holds the answer, and dilutes it
_REQUEST_CHARS, _NEXT_STEPS_CHARS = 160, 240
# How much of a passage's chance is that of its answering, rather than that of its message being evidence.
_WORK_SHARE, _CHAT_SHARE = 0.95, 0.03
_LENGTH_POWER = 0.85  # a passage's worth is its chance over this power of its length
_LEAST_CHANCE = 0.001  # as a share of the best one
_FRAME_CHARS = 200  # a shorter message is no better a buy, because it says less
_WHOLE_CHARS = 2200  # a message up to this size is not cut while it fits
_CORRECTED = 2  # how many of the best passages are followed up
_CORRECTIONS = 0.25  # of the room
_TURN_MESSAGES = 12  # how far before a reply its request is looked for
_CONSIDERED = 200
_CONFIDENT = 3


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
    """Add what the question needs to the selection, which is usually nothing.

    `cautious` takes only a few clear matches. `mid_topic` says that recent turns go with the question.
    """
    if only_if_related and intent.is_plainly_general(query.text):
        return
    unused = max(selection.room - max(_ALWAYS_USED, int(_USED_SHARE * selection.room)), 0)
    selection.room -= unused
    during = in_period(query, index.columns, scope)
    if during is not None and _asks_only_about_period(query):
        add_digest(index, np.flatnonzero(during), selection)
    else:
        stands = during is None and intent.asks_where_work_stands(query.text)
        if stands:
            add_ending(index, latest_session(index, scope), selection)
        found = (
            _candidates(index, query, scope, during) if intent.has_subject(query.text) or not stands else None
        )
        if not found or (mid_topic and relevance.refers_back(query, found)):
            pass  # a follow-up is about the last answer, and old passages would lead off the subject
        elif not only_if_related or relevance.verdict(query, found).related:
            (_take_confident if cautious else _take_worthwhile)(index, query, scope, found, selection)
    selection.room += unused


def judge(index: Index, query: Query, scope: Scope) -> Verdict:
    """What `recall` would think of the question."""
    if intent.is_plainly_general(query.text):
        return Verdict()
    if _asks_only_about_period(query) or intent.asks_where_work_stands(query.text):
        return Verdict(related=True, about_past=True)
    found = _candidates(index, query, scope, in_period(query, index.columns, scope))
    return relevance.verdict(query, found) if found else Verdict()


def search(index: Index, query: Query, scope: Scope, limit: int) -> list[tuple[Excerpt, float]]:
    """The best turns, each as the part that answers under its request, with a score from 0 to 1.

    The first ones are followed by their corrections, which share their score.
    """
    columns, during = index.columns, in_period(query, index.columns, scope)
    leads: list[tuple[int, float]] = []
    if not query.period and not intent.has_subject(query.text) and intent.asks_where_work_stands(query.text):
        leads += [(_conclusion(index, entry)[0], 1.0) for entry in latest_session(index, scope)[-1:].tolist()]
    chances: dict[int, float] = {}
    if found := _candidates(index, query, scope, during):
        chance = found.chances("answer")
        chances = dict(zip(found.passage.tolist(), chance.tolist(), strict=True))
        chance *= found.linked | (
            during is not None and _asks_only_about_period(query) and during[found.entry]
        )
        # Scores follow the chances, down from how fully the best match covers the question.
        strength = min(max(found.features["coverage"].max(), found.cosine.max() / _SAME_MEANING, 0.1), 1.0)
        scores = strength * (chance / (chance.max() or 1.0)) ** _SCORE_POWER
        for place, at in enumerate(_distinct(index, found, chance, 12 * limit)):
            passage = int(found.passage[at])
            corrections = corrections_of(index, query, scope, [passage]) if place < _CORRECTED else []
            leads += [(each, float(scores[at])) for each in (passage, *corrections)]
    hits: list[tuple[Excerpt, float]] = []
    shown: set[int] = set()
    led: Counter[int] = Counter()
    for passage, score in leads:
        entry = int(columns.entry_of[passage])
        if len(hits) < limit and passage not in shown and led[entry] < _HITS_A_MESSAGE:
            led[entry] += 1
            selection = _hit(index, query, scope, passage, chances, shown)
            shown |= selection.passages()
            hits.append((_as_one(index, selection, entry), score))
    return hits


def _asks_only_about_period(query: Query) -> bool:
    """As "What did I work on last week?" does, and "What did I say about caching last week?" does not."""
    if query.period is None or intent.has_subject(rest := query.period.rest):
        return False
    return len(rest.split()) <= 1 or query.period.is_asked_about or intent.asks_where_work_stands(rest)


def _candidates(index: Index, query: Query, scope: Scope, during: Array | None) -> Candidates | None:
    """A period only favours what was said in it, unless the question is about it and it has a match."""
    if during is not None and query.period and query.period.is_asked_about:
        found = find_candidates(index, query, replace(scope, allowed=during), during)
        if found and found.linked.any():
            return found
    return find_candidates(index, query, scope, during)


def _turn(index: Index, scope: Scope, entry: int) -> tuple[int, int]:
    """The request and the reply of which this entry is one. The other is 0 if it is missing."""
    row = index.columns.around(np.array([entry]), _TURN_MESSAGES)[0]
    row, traits = (row * scope.allowed[row]).tolist(), index.columns.traits[row].tolist()
    if traits[_TURN_MESSAGES] & USER:
        return entry, 0 if traits[_TURN_MESSAGES + 1] & USER else row[_TURN_MESSAGES + 1]
    return next(
        (row[at] for at in reversed(range(_TURN_MESSAGES)) if traits[at] & (USER | DURING) == USER), 0
    ), entry


def _conclusion(index: Index, entry: int) -> list[int]:
    """Its passages, with those of the closing reply first, and then its other conclusions."""
    passages = index.columns.passages_of(np.array([entry]))[0]
    kinds = index.columns.kind[passages]
    run = np.cumsum(kinds != SAID)
    ordered: list[int] = passages[np.lexsort((-run, kinds != SAID))].tolist()
    return ordered


def _remedy(index: Index, failure: int) -> list[int]:
    """What was done about a failure: the next steps that went well, and how the turn ended."""
    passages = _conclusion(index, int(index.columns.entry_of[failure]))
    steps = [each for each in sorted(passages) if each > failure and index.columns.kind[each] == ACTION]
    return [*steps[:1], *passages[:1]]


def _hit(
    index: Index, query: Query, scope: Scope, lead: int, chances: dict[int, float], shown: set[int]
) -> Selection:
    """A passage under its request, with as much more of its turn as fits and no earlier hit has shown."""
    columns, entry = index.columns, int(index.columns.entry_of[lead])
    selection, (request, reply) = (
        Selection(index, HIT_CHARS, lambda _: 0, query.zone),
        _turn(index, scope, entry),
    )
    if request and entry != request:
        selection.add_opening(request, _REQUEST_CHARS)
    selection.add_start(lead, HIT_CHARS - (_NEXT_STEPS_CHARS if reply and entry != reply else 0))
    rest = _conclusion(index, reply) if reply else []
    if columns.kind[lead] == FAILURE:
        for passage in _remedy(index, lead):
            selection.add_start(passage, _NEXT_STEPS_CHARS if columns.kind[passage] == ACTION else HIT_CHARS)
    rest += _conclusion(index, request) if entry == request else []
    # A passage of prose often goes on in the next one.
    beside = {lead + 1: 0.2 * chances.get(lead, 1.0), lead - 1: 0.1 * chances.get(lead, 1.0)}
    said = [each for each in rest if columns.kind[each] == SAID]
    worth = {each: chances.get(each, 0.0) + beside.get(each, 0.0) * (each in said) for each in rest}
    if entry == request and said:
        worth[said[0]] += 0.2 * chances.get(lead, 1.0)
    for passage in sorted((each for each in worth if each not in shown), key=lambda each: -worth[each])[:6]:
        selection.add_start(passage, HIT_CHARS)
    return selection


def _as_one(index: Index, selection: Selection, entry: int) -> Excerpt:
    parts = sorted(by_message(selection.excerpts()), key=lambda part: part.number)
    text = "\n".join(label(part.message) + part.message["content"] for part in parts)
    # A statement of the user's is the hit itself. A question leads to its reply.
    shown = parts[0] if index.columns.traits[entry] & (USER | ASKS) == USER else parts[-1]
    return shown._replace(message={**shown.message, "content": text[:HIT_CHARS]})


def _take_worthwhile(
    index: Index, query: Query, scope: Scope, found: Candidates, selection: Selection
) -> None:
    columns, room, answer = index.columns, selection.room, found.chances("answer")
    is_work = np.isin(found.sitting, found.sitting[found.kind != SAID])
    share = np.where(is_work, _WORK_SHARE, _CHAT_SHARE)
    chance = share * answer + (1 - share) * found.chances("evidence")
    chance *= found.linked | (found.context > 0.1) | (found.match.max() == 0)  # then it is from the period

    def add(passage: int, whole: float) -> None:
        entry = int(columns.entry_of[passage])
        if selection.add_whole(entry, whole) or selection.add_passage(passage):
            request = _turn(index, scope, entry)[0]
            if request and not selection.add_whole(request, _REQUEST_CHARS):
                selection.add_opening(request, _REQUEST_CHARS)

    # The best match comes whatever its size, and so does the best passage of the reply that it asked for.
    best = int(np.lexsort((chance, found.match + found.quotes))[-1])
    lead, reply = int(found.passage[best]), _turn(index, scope, int(found.entry[best]))[1]
    add(lead, 0)
    if columns.kind[lead] == FAILURE:
        for passage in _remedy(index, lead):
            add(passage, 0)
    elif len(inside := np.flatnonzero(found.entry == reply)):
        add(int(found.passage[inside[answer[inside].argmax()]]), 0)
    leaders = dict.fromkeys(
        [
            lead,
            *found.passage[
                np.argsort(-chance * found.linked)[: min(_CORRECTED, found.linked.sum())]
            ].tolist(),
        ]
    )
    _add_corrections(index, query, scope, list(leaders)[:_CORRECTED], selection, _CORRECTIONS)

    chars = columns.chars[found.entry]
    owner = np.unique(found.entry, return_inverse=True)[1]
    whole = (chars <= _WHOLE_CHARS) & ~is_work
    chance = np.where(whole, np.bincount(owner, chance)[owner], chance)
    chars = np.where(whole, chars, columns.passage_chars[found.passage])
    worth = (
        chance / np.maximum(chars, _FRAME_CHARS) ** _LENGTH_POWER * (chance > _LEAST_CHANCE * chance.max())
    )
    for at in _distinct(index, found, worth, _CONSIDERED):
        if min(chars[at], PASSAGE_CHARS // 3) <= selection.room:
            add(int(found.passage[at]), chars[at])
    if reply:
        add(_conclusion(index, reply)[0], room / 2)


def _take_confident(
    index: Index, query: Query, scope: Scope, found: Candidates, selection: Selection
) -> None:
    """Only what is worth the seconds that a slow model takes to read it."""
    leading = found.features["keywords"] >= 0.75
    by_words = leading & (found.features["coverage"] >= np.where(found.embedded, 0.6, 0.3))
    # When many lead, the words are common ones, such as "thanks".
    confident = np.flatnonzero((by_words & (np.count_nonzero(leading) <= 5)) | (found.cosine >= 0.4))
    best = found.passage[
        confident[np.argsort(-found.match[confident], kind="stable")][: 3 * _CONFIDENT]
    ].tolist()
    texts, turns = (
        index.passages(best),
        {id: _turn(index, scope, int(index.columns.entry_of[id])) for id in best},
    )
    # A small model copies the old reply to a request like this one, whatever the subject is now.
    stale = {
        turns[id]
        for id in best
        if index.columns.entry_of[id] == turns[id][0] and _is_like(texts[id].text, query)
    }
    if not (best := [id for id in best if turns[id] not in stale][:_CONFIDENT]):
        return
    room = selection.room
    selection.add_passage(best[0])
    # Past the best match, a slow model gets only a fraction of the room.
    selection.room = max(min(selection.room, selection.room - room + room // 3), 0)
    _add_corrections(index, query, scope, best[:1], selection, 1.0)
    inside = np.flatnonzero(found.entry == turns[best[0]][1])
    for passage in (*found.passage[inside[np.argsort(-found.match[inside])[:1]]].tolist(), *best[1:]):
        selection.add_passage(passage)


def _is_like(request: str, query: Query) -> bool:
    """The same request, or one that differs only in what "it" is: "Write a test for the parser"."""
    words, asked = (text.lower().strip(".?! ").split() for text in (request, query.text))
    if words == asked or (relevance.PRONOUN.search(query.text) and words[:3] == asked[:3]):
        return True
    return "?" in request and set(question_terms(request)) == query.terms.keys()


def _add_corrections(
    index: Index, query: Query, scope: Scope, passages: list[int], selection: Selection, share: float
) -> None:
    floor = selection.room * (1 - share)
    for number, passage in enumerate(corrections_of(index, query, scope, passages)):
        if number == 0 or selection.room - index.columns.passage_chars[passage] >= floor:
            selection.add_passage(passage)


def _distinct(index: Index, found: Candidates, worth: Array, most: int) -> list[int]:
    """The worthiest, and only one of those with the same text, as forks and repeated questions leave them."""
    order = np.argsort(-worth, kind="stable")[: min(most, np.count_nonzero(worth))]
    passages, chars = found.passage[order].tolist(), index.columns.chars[found.entry[order]].tolist()
    hashes = index.hashes(passages)
    first: dict[tuple[int, int], int] = {}
    for at, passage, length in zip(order.tolist(), passages, chars, strict=True):
        first.setdefault((hashes[passage], length if found.linked[at] else -at), at)
    return list(first.values())
