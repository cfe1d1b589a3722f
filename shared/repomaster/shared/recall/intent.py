"""What a question asks for, as far as its wording tells. This needs no index, and loads no numpy."""

import functools
import itertools
import json
import math
import os
import re
from collections.abc import Container, Mapping
from typing import Any

from repomaster.shared.recall.terms import gist, is_stop_word, question_terms

STEM_CHARS = 5
_PLAINLY_GENERAL, GENERAL, _SURELY = -2.0, -1.0, 1.0  # log odds
_READ_WORDS = 40
_WORD = re.compile(r"[^\W_]+|[?]")


@functools.cache
def weights() -> dict[str, Any]:
    """Every fitted model of this package. `tests/benchmarks/recall_fit.py` writes them."""
    with open(os.path.join(os.path.dirname(__file__), "weights.json"), "rb") as file:
        stored = json.load(file)
    return {**stored, "common": frozenset(stored["common"].split())}  # the terms of general questions


def weighed(model: Mapping[str, float], features: Mapping[str, Any]) -> Any:
    """The log odds that a linear model gives."""
    return model.get("bias", 0.0) + sum(model[name] * features[name] for name in features if name in model)


def wording(text: str, known: Container[str] = ()) -> dict[str, float]:
    """Its words, their pairs and its opening. Any but a stop word or a `known` stem stands as "_"."""

    def masked(word: str) -> str:
        if is_stop_word(word) or word == "?":
            return word
        return word[:STEM_CHARS] if word[:STEM_CHARS] in known else "_"

    words = ["^", *map(masked, _WORD.findall(text.lower())[:_READ_WORDS]), "$"]
    grams = [
        *words[1:-1],
        *map(" ".join, itertools.pairwise(words)),
        " ".join(words[:3]),
        " ".join(words[:4]),
    ]
    return dict.fromkeys(grams, 1.0) | {"subjects": min(words.count("_"), 4), "length": math.log(len(words))}


def is_plainly_general(question: str) -> bool:
    """Worded like a general question, and with no word that could be one of the user's own names."""
    text = gist(question)
    is_common = weights()["common"].issuperset(question_terms(text))
    return is_common and sounds_general(text, _PLAINLY_GENERAL) and not asks_where_work_stands(text)


def wording_odds(text: str) -> float:
    """The log odds that it needs the past, by its wording alone."""
    return float(weighed(weights()["wording"], wording(text)))


def sounds_general(text: str, below: float = GENERAL) -> bool:
    return wording_odds(text) < below


def asks_where_work_stands(text: str, *, only: bool = False) -> bool:
    """As "What is left to do?" does. With `only`, so surely that there is nothing else to search for."""
    model = weights()["standing"]
    odds = weighed(model, wording(text, model))
    return bool(odds > _SURELY and not has_subject(text) if only else odds > 0)


def has_subject(text: str) -> bool:
    """Whether it has a term that questions on the work as a whole do not have."""
    return any(term[:STEM_CHARS] not in weights()["standing"] for term in question_terms(text))
