import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.shared.phrase import Phrase, fold
from repomaster.shared.sieve import Sieve, folded_letters

LETTERS = "asSeEiI.ßſẞéÉẹ\u0301\u0323\u0307İıﬁａ²2Σσςя Я\n\t\x1c\xa0\u2028…，,"
LETTERS += "日が\u3099かｶﾞ가\u1100\u1161\u11a8´\ud800"


def passes(typed, *texts):
    data = pickle.dumps(texts)
    return Sieve(Phrase(typed, clipped=False)).passes(data, folded_letters(data))


@settings(max_examples=2000)
@given(st.lists(st.sampled_from(LETTERS), min_size=1, max_size=8).map("".join), st.data())
def test_it_passes_whatever_the_phrase_would_find(text, data):
    folded = fold(text)
    start = data.draw(st.integers(0, len(folded) - 1))
    typed = folded[start : data.draw(st.integers(start + 1, len(folded)))]
    assert passes(typed, text) or not Phrase(typed, clipped=False).found_in(text)


@pytest.mark.parametrize(
    ("typed", "texts"),
    [
        ("kumquat jam", ["jam of a kumquat — “tea”", "École"]),
        ("Hauptstraße 5", ["Nebenstraße 5"]),
        ("日本語", ["日本，英語"]),
        ("café", ["Cafe", "thé"]),
    ],
)
def test_it_rules_out_texts_in_any_script(typed, texts):
    assert not passes(typed, *texts)
