import pickle
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repomaster.shared.errors import UsageError
from repomaster.shared.phrase import MAX_PHRASE_CHARS, Phrase

TOKEN = "ghp_0123456789abcdefghijklmnopqrstuvwxyz"


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("HAUPTSTRASSE 5", "Hauptstraße 5"),
        ("Hauptstraße 5", "HAUPTSTRASSE 5"),
        ("café", "CAFE\u0301"),
        ("cafe\u0301", "Café"),
        ("한글", unicodedata.normalize("NFD", "한글")),
        ("ΟΔΟΣ", "οδος"),
        ("file 42", "ﬁle\u00a0４２"),
        ("ガス", "ｶﾞｽ"),
        ("two\r\n  lines", "two lines"),
        ("two lines", "two\n\tlines"),
        ("a\ud800b", "A\ud800B"),
    ],
)
@pytest.mark.parametrize("before", ["ß ", "x" * 254, "é  " * 300])
def test_another_spelling_is_found_and_only_it_is_erased(typed, stored, before):
    phrase, text = Phrase(typed), f"{before}<{stored}> İ"
    assert phrase.found_in(text) and phrase.may_be_in(pickle.dumps([text]))
    assert phrase.redact(text) == f"{before}<[…]> İ"


@pytest.mark.parametrize(
    ("typed", "stored"),
    [("cafe", "café"), ("cafe", "cafe\u0301"), ("f.py", "fapy"), ("the secret plan", "and the... end")],
)
def test_a_different_text_is_left_alone(typed, stored):
    assert Phrase(typed).redact(stored) == stored and not Phrase(typed).found_in(stored)


@pytest.mark.parametrize(
    ("stored", "left"),
    [
        (f"ran `curl {TOKEN[:33]}...` (exit 0)", "ran `curl […]...` (exit 0)"),
        (f"{TOKEN[:8].upper()}… and {TOKEN}", "[…]… and […]"),
        (f"...{TOKEN[-12:]} is its end", "...[…] is its end"),
        (f"Done.\n\n[Actions: ran `x {TOKEN[:4]}...`]", "Done.\n\n[Actions: ran `x […]...`]"),
    ],
)
def test_a_clipped_copy_is_erased(stored, left):
    assert Phrase(TOKEN).may_be_in(pickle.dumps(stored))
    assert Phrase(TOKEN).redact(stored) == left


LETTERS = "asSß .…[]é\u0301e\n\u1100\u1161ﬁi"


@settings(max_examples=400)
@given(
    st.text(LETTERS, min_size=1, max_size=3),
    st.text(LETTERS, max_size=30),
    st.integers(230, 260),
    st.booleans(),
)
def test_what_is_found_is_gone_once_redacted(typed, text, padding, clipped):
    phrase, text = Phrase(typed, clipped=clipped), "x" * padding + text
    assert not phrase.found_in(phrase.redact(text))
    assert phrase.found_in(text) == (phrase.redact(text) != text)
    assert phrase.may_be_in(pickle.dumps([text])) or not phrase.found_in(text)


@pytest.mark.parametrize(
    ("text", "left"), [("a correct horse b", "a […]"), ("a correct", "a correct"), ("so…", "so…")]
)
def test_an_unfinished_text_may_end_in_the_phrase(text, left):
    assert Phrase("correct horse battery").redact_unfinished(text) == left


def test_bytes_without_the_phrase_are_ruled_out():
    assert not Phrase("kumquat jam").may_be_in(pickle.dumps(["kumquat — “tea” 日本", "jam..."]))


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(UsageError, match="at most 1,000,000"):
        Phrase("x" * (MAX_PHRASE_CHARS + 1))
