"""From the scores of searches to the worth of passages."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

from repomaster.shared.messages import Message
from repomaster.shared.recall.index import Scores
from repomaster.shared.recall.passages import PASSAGE_CHARS, Passage
from repomaster.shared.recall.skim import coverage
from repomaster.shared.recall.terms import question_terms

_MEANING = 0.5  # the weight of embeddings; keywords have the rest
_NEIGHBOURS = (0.3, 0.3, 0.1, 0.1)  # the shares of a score that go to messages one to four away
_OWN_QUESTION = 0.5
_LEAST_GAIN = 0.05
_SPREADING = 150  # how many of the best messages share their scores
_RECENCY = (0.2, 0.14, 0.1, 0.07)
_FEW = 3
_PARAPHRASE = 0.85  # the weight of embeddings for their few best matches, where keywords found nothing

_SURE_SIMILARITY = 0.38
_REQUEST_CHARS = 200
_LEADING = 0.75  # of the best keyword score
_CROWD = 5
_COVERAGE_ALONE, _COVERAGE_BESIDE_MEANING = 0.3, 0.6  # of the question's terms


def scaled(scores: Scores, floor: float = 0.0) -> Scores:
    """Scores from 0 to 1, so that different searches can be added."""
    span = max(scores.values(), default=floor) - floor
    return {passage: (score - floor) / span for passage, score in scores.items()} if span > 0 else {}


def fuse(by_words: Scores, by_meaning: Scores) -> Scores:
    """Even unrelated texts are a little similar, so the weakest of those found sets the floor."""
    scores = {passage: (1 - _MEANING) * score for passage, score in scaled(by_words).items()}
    meanings = scaled(by_meaning, min(by_meaning.values(), default=0.0))
    for passage, score in meanings.items():
        scores[passage] = scores.get(passage, 0.0) + _MEANING * score
    # A paraphrase shares no word with the question, and must not drown among hundreds that share one.
    for passage in heapq.nlargest(_FEW, meanings, key=meanings.__getitem__):
        if passage not in by_words:
            scores[passage] = _PARAPHRASE * meanings[passage]
    return scores


def spread(scores: Scores, messages: Sequence[Message], stop: int) -> Scores:
    """Scores before `stop`, with shares for the short messages around a match and for the latest ones.

    A short turn often holds the answer while the turns around it name the subject.
    """
    scores = scaled({passage: score for passage, score in scores.items() if passage.message < stop})
    best: dict[int, float] = {}
    for passage, score in scores.items():
        best[passage.message] = max(score, best.get(passage.message, 0.0))
    gains = defaultdict(float, zip(reversed(range(stop)), _RECENCY, strict=False))
    for source in heapq.nlargest(_SPREADING, best, key=best.__getitem__):
        for number, share in _neighbours(messages, source, stop):
            gains[number] += share * best[source]
    for number, gain in gains.items():
        if gain >= _LEAST_GAIN and (chars := len(messages[number]["content"])) <= PASSAGE_CHARS:
            passage = Passage(number, 0, chars)
            scores[passage] = scores.get(passage, 0.0) + gain
    return scores


def surest(
    by_words: Scores, by_meaning: Scores, messages: Sequence[Message], stop: int, terms: Sequence[str]
) -> Scores:
    """The few passages before `stop` that match in their own right, not just better than the others."""
    # A small model copies the old reply to a request like this one, whatever the subject is now.
    asked = {p.message for p in by_words if _is_same_request(messages[p.message], terms)}
    stale = asked | {number + 1 for number in asked}
    by_words, by_meaning = (
        {p: s for p, s in found.items() if p.message not in stale} for found in (by_words, by_meaning)
    )
    similar = [p for p, score in by_meaning.items() if p.message < stop and score >= _SURE_SIMILARITY]
    sure = {p: by_meaning[p] for p in heapq.nlargest(_FEW, similar, key=by_meaning.__getitem__)}
    words = scaled({p: score for p, score in by_words.items() if p.message < stop})
    leaders = heapq.nlargest(_CROWD + 1, (p for p in words if words[p] >= _LEADING), key=words.__getitem__)
    if len(leaders) <= _CROWD:  # more would mean that the words are common ones, such as "thanks"
        needed = _COVERAGE_BESIDE_MEANING if by_meaning else _COVERAGE_ALONE
        for p in leaders[:_FEW]:
            if coverage(messages[p.message]["content"][p.start : p.stop], terms) >= needed:
                sure[p] = sure.get(p, 0.0) + words[p]
    return sure


def _is_same_request(message: Message, terms: Sequence[str]) -> bool:
    text = message["content"]
    return message["role"] == "user" and len(text) <= _REQUEST_CHARS and question_terms(text) == list(terms)


def _neighbours(messages: Sequence[Message], source: int, stop: int) -> Iterator[tuple[int, float]]:
    """The messages around one and their shares, as far as the speakers take turns on the same day."""
    origin = messages[source]
    day = origin.get("time", "")[:10]
    is_long_reply = origin["role"] != "user" and len(origin["content"]) > PASSAGE_CHARS
    for step in (-1, 1):
        number = source
        for share in _NEIGHBOURS:
            number += step
            if not 0 <= number < stop or messages[number]["role"] == messages[number - step]["role"]:
                break
            if messages[number].get("time", "")[:10] != day:
                break
            if is_long_reply:  # it says much about its own question and little about other turns
                share = _OWN_QUESTION if number == source - 1 else share / 2
            yield number, share
