from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.history import forgotten
from repomaster.shared.phrase import Phrase


@given(st.text("abß é\udc80", min_size=1, max_size=12), st.text("abß é\udc80", max_size=40))
def test_a_fingerprint_finds_what_forget_finds(monkeypatch, wanted, text):
    monkeypatch.setattr(forgotten, "_CHUNK_CHARS", 7)
    monkeypatch.setattr(forgotten, "_ITERATIONS", 1)
    known = forgotten.Forgotten([forgotten.fingerprint(Phrase(wanted))])
    for each in (text, text[:9] + wanted + text[9:]):
        assert bool(known.phrases_in(each)) == Phrase(wanted).found_in(each)
