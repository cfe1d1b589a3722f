"""What a question recalls, and what a search finds."""

from collections import Counter
from dataclasses import replace

import numpy as np

from repomaster.shared.recall import intent, relevance
from repomaster.shared.recall.columns import Array
from repomaster.shared.recall.corrections import corrections_of
from repomaster.shared.recall.digest import add_digest, add_endings, latest_session
from repomaster.shared.recall.entries import ASKS, FAILURE, USER
from repomaster.shared.recall.index import Index
from repomaster.shared.recall.packing import Excerpt, Selection, by_message
from repomaster.shared.recall.query import Query, Scope, in_period
from repomaster.shared.recall.ranking import Candidates, find_candidates
from repomaster.shared.recall.terms import question_terms
from repomaster.shared.recall.transcript import label

HIT_CHARS, _HITS_A_MESSAGE = 1500, 2
_ALWAYS_USED, _USED_SHARE = 8000, 0.5  # of the room. More seldom holds the answer, and dilutes it
_REQUEST_CHARS, _STEPS_CHARS = 160, 240  # of the request above an answer, and of the steps after a failure
_LENGTH_POWER = 0.85  # a passage's worth is its chance over this power of its length
_SHORTEST_CHARS = 200  # a shorter one is no better a buy, because it says less
_LEAST_CHANCE = 1e-5  # as a share of the best one
_WHOLE_CHARS = 3000  # a message of a chat up to this size is not cut while it fits
_CONSIDERED, _CONFIDENT = 200, 3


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
    selection.room = min(selection.room, max(_ALWAYS_USED, int(_USED_SHARE * selection.room)))
    during = in_period(query, index.columns, scope)
    if during is not None and _asks_only_about_period(query):
        return add_digest(index, np.flatnonzero(during), selection)
    goes_on = mid_topic and len(query.text.split()) <= 2  # a bare "continue" means the last answer
    if during is None and not goes_on and intent.asks_where_work_stands(query.text):
        add_endings(index, scope, selection)
        if intent.asks_where_work_stands(query.text, only=True):
            return None
    if only_if_related and relevance.is_general(index, query, scope):
        return None
    found = _candidates(index, query, scope, during)
    if not found or (mid_topic and relevance.refers_back(query, found)):
        return None  # a follow-up is about the last answer, and old passages would lead off the subject
    is_own = index.columns.conversation[found.entry[found.match.argmax()]] == scope.own
    if not only_if_related or relevance.verdict(query, found, is_own).related:
        (_take_confident if cautious else _take_worthwhile)(index, query, scope, found, selection)
    return None


def judge(index: Index, query: Query, scope: Scope) -> relevance.Verdict:
    """What `recall` would think of the question, but stricter with one that is worded like a general one."""
    if _asks_only_about_period(query) or intent.asks_where_work_stands(query.text):
        return relevance.Verdict(related=True, about_past=True)
    if relevance.is_general(index, query, scope):
        return relevance.Verdict()
    found = _candidates(index, query, scope, in_period(query, index.columns, scope))
    verdict = relevance.verdict(query, found) if found else relevance.Verdict()
    return verdict if verdict.strong or not intent.sounds_general(query.text) else relevance.Verdict()


def search(index: Index, query: Query, scope: Scope, limit: int) -> list[tuple[Excerpt, float]]:
    """The best passages, each under its request and with more of its turn, and with a score from 0 to 1."""
    columns, during = index.columns, in_period(query, index.columns, scope)
    leads: list[tuple[int, float]] = []
    chances: dict[int, float] = {}
    if during is None and intent.asks_where_work_stands(query.text, only=True):
        leads += [(columns.closing_first(id)[0], 1.0) for id in latest_session(index, scope)[-1:].tolist()]
    if found := _candidates(index, query, scope, during):
        chance = found.chances(searching=True)
        chances = dict(zip(found.passage.tolist(), chance.tolist(), strict=True))
        scores = found.scores(chance) * (found.linked | _asks_only_about_period(query))
        for place, at in enumerate(_distinct(index, found, scores, 12 * limit)):
            passage = int(found.passage[at])
            # A brief statement is followed by its corrections, which share its score.
            is_followed = place < 2 and columns.count[found.entry[at]] == 1
            corrections = corrections_of(index, query, scope, [passage]) if is_followed else []
            leads += [(each, float(scores[at])) for each in (passage, *corrections)]
    hits: list[tuple[Excerpt, float]] = []
    shown: set[int] = set()
    led: Counter[int] = Counter()
    for lead, score in leads:
        entry = int(columns.entry_of[lead])
        if len(hits) < limit and lead not in shown and led[entry] < _HITS_A_MESSAGE:
            selection = Selection(index, HIT_CHARS, lambda _: 0, query.zone)
            _add_turn(index, scope, lead, selection)
            _fill_hit(index, scope, lead, chances, shown, selection)
            shown, led[entry] = shown | selection.passages(), led[entry] + 1
            parts = sorted(by_message(selection.excerpts()), key=lambda part: part.number)
            text = "\n".join(label(part.message) + part.message["content"] for part in parts)
            # A statement of the user's is the hit itself. A question leads to its reply.
            hit = parts[0] if columns.traits[entry] & (USER | ASKS) == USER else parts[-1]
            hits.append((hit._replace(message={**hit.message, "content": text[:HIT_CHARS]}), score))
    return hits


def _asks_only_about_period(query: Query) -> bool:
    """As "What did I work on last week?" does, and "What did I say about caching last week?" does not."""
    if query.period is None or intent.has_subject(rest := query.period.rest):
        return False
    return len(rest.split()) <= 1 or query.period.is_asked_about or intent.asks_where_work_stands(rest)


def _candidates(index: Index, query: Query, scope: Scope, during: Array | None) -> Candidates | None:
    """A period only favours what was said in it, unless the question is about it and it has a match."""
    if (
        during is not None
        and query.period
        and (query.period.is_asked_about or _asks_only_about_period(query))
    ):
        found = find_candidates(index, query, replace(scope, allowed=during), during)
        if _asks_only_about_period(query) or (found and found.linked.any()):
            return found
    return find_candidates(index, query, scope, during)


def _add_turn(index: Index, scope: Scope, passage: int, selection: Selection) -> None:
    """The passage under its request. A failure brings the next steps that went well, and how it all ended."""
    columns, entry = index.columns, int(index.columns.entry_of[passage])
    if (request := columns.turn(entry, scope.allowed)[0]) not in (0, entry):
        selection.add_opening(request, _REQUEST_CHARS)
    selection.add_start(passage, HIT_CHARS - _STEPS_CHARS * (request == entry))
    if columns.kind[passage] == FAILURE:
        passages = columns.closing_first(entry)
        for step in [each for each in sorted(passages) if each > passage and columns.kind[each] != FAILURE][
            :1
        ]:
            selection.add_start(step, _STEPS_CHARS)
        selection.add_start(passages[0], HIT_CHARS)


def _fill_hit(
    index: Index, scope: Scope, lead: int, chances: dict[int, float], shown: set[int], selection: Selection
) -> None:
    """Room that is left goes to the likeliest passages of the turn that no earlier hit has shown."""
    entry = int(index.columns.entry_of[lead])
    reply = index.columns.turn(entry, scope.allowed)[1]
    rest = [each for id in dict.fromkeys([reply, entry]) if id for each in index.columns.closing_first(id)]
    # Prose often goes on in the next passage, and a request is of little use without its outcome.
    nearby = {lead + 1: 0.2, lead - 1: 0.1} | ({rest[0]: 0.3} if reply not in (0, entry) else {})
    worth = {
        id: chances.get(id, 0.0) + nearby.get(id, 0.0) * chances.get(lead, 1.0)
        for id in rest
        if id not in shown
    }
    for passage in sorted(worth, key=lambda id: -worth[id])[:6]:
        selection.add_start(passage, HIT_CHARS)


def _take_worthwhile(
    index: Index, query: Query, scope: Scope, found: Candidates, selection: Selection
) -> None:
    columns, room, chance = index.columns, selection.room, found.chances()
    # The best match comes whatever its size, and so does the best passage of the reply that it asked for.
    best = int(found.chances(searching=True).argmax())
    reply = columns.turn(int(found.entry[best]), scope.allowed)[1]
    for passage in (int(found.passage[best]), *found.best_of(reply)):
        _add_turn(index, scope, passage, selection)
    statement = int((chance * found.linked * (columns.count[found.entry] == 1)).argmax())
    leaders = found.passage[
        [best, statement] if statement != best and found.match[statement] > 0.5 else [best]
    ].tolist()
    _add_corrections(index, query, scope, leaders, selection, selection.room * 3 // 4)

    chars, owner = columns.chars[found.entry], np.unique(found.entry, return_inverse=True)[1]
    is_whole = (chars <= _WHOLE_CHARS) & ~found.is_work
    chance = np.where(is_whole, np.bincount(owner, chance)[owner], chance)
    chars = np.maximum(np.where(is_whole, chars, columns.passage_chars[found.passage]), _SHORTEST_CHARS)
    worth = chance / chars**_LENGTH_POWER * (chance > _LEAST_CHANCE * chance.max())
    for at in _distinct(index, found, worth, _CONSIDERED):
        entry, passage = int(found.entry[at]), int(found.passage[at])
        if min(columns.chars.item(entry), _SHORTEST_CHARS) + 8 > selection.room:
            continue
        is_added = selection.add_whole(entry, chars[at]) or selection.add_passage(passage)
        # A whole remark of a chat needs no scrap of its request: its neighbours compete by their context.
        if is_added and not is_whole[at] and (request := columns.turn(entry, scope.allowed)[0]):
            selection.add_opening(request, _REQUEST_CHARS * 2 // 3)
    if reply and not found.is_work[best]:
        selection.add_whole(reply, room / 2)


def _take_confident(
    index: Index, query: Query, scope: Scope, found: Candidates, selection: Selection
) -> None:
    """Only what is worth the seconds that a slow model takes to read it."""
    best = found.passage[relevance.confident_matches(found)[: 3 * _CONFIDENT]].tolist()
    turns = {id: index.columns.turn(int(index.columns.entry_of[id]), scope.allowed) for id in best}
    # A small model copies the old reply to a request like this one, whatever the subject is now.
    requests = index.passages([id for id in best if index.columns.entry_of[id] == turns[id][0]])
    stale = {turns[id] for id, request in requests.items() if _is_like(request.text, query)}
    if best := [id for id in best if turns[id] not in stale][:_CONFIDENT]:
        room = selection.room
        selection.add_passage(best[0])
        selection.room = max(selection.room - room * 2 // 3, 0)  # a third of it, with the best match
        _add_corrections(index, query, scope, best[:1], selection, 0)
        for passage in (*found.best_of(turns[best[0]][1]), *best[1:]):
            selection.add_passage(passage)


def _is_like(request: str, query: Query) -> bool:
    """The same request, or one that differs only in what "it" is: "Write a test for the parser"."""
    words, asked = (text.lower().strip(".?! ").split() for text in (request, query.text))
    if words == asked or (relevance.PRONOUN.search(query.text) and words[:3] == asked[:3]):
        return True
    return "?" in request and set(question_terms(request)) == query.terms.keys()


def _add_corrections(
    index: Index, query: Query, scope: Scope, passages: list[int], selection: Selection, kept: int
) -> None:
    """All but the first must leave `kept` characters of the room."""
    for number, passage in enumerate(corrections_of(index, query, scope, passages)):
        if number == 0 or selection.room - index.columns.passage_chars[passage] >= kept:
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
