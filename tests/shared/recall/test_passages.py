import itertools

from hypothesis import given
from hypothesis import strategies as st

from repomaster.shared.recall.passages import GAP, PASSAGE_CHARS, excerpt, excerpt_chars, split
from support.histories import prose

PIECES = ["```\n", "```python\n", "~~~\n", "\n", "\n\n", "x" * 700, prose(80), "a = 1\n" * 90, "句子。" * 60]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=14).map("".join)


@given(texts)
def test_passages_cover_a_text_exactly_and_stay_small(text):
    passages = list(split(0, text))
    assert "".join(text[p.start : p.stop] for p in passages) == text
    assert all(0 < p.stop - p.start <= 3 * PASSAGE_CHARS for p in passages)
    assert excerpt(text, passages) == text


@given(texts, st.data())
def test_an_excerpt_is_no_longer_than_was_reckoned(text, data):
    chosen = data.draw(st.sets(st.sampled_from(list(split(0, text))), min_size=1))
    assert len(excerpt(text, chosen)) <= sum(map(excerpt_chars, chosen)) + len(GAP)


def test_a_short_code_block_stays_in_one_piece_with_its_introduction():
    block = "```python\n" + "value = compute(value)\n\n" * 40 + "```"
    text = f"{prose(200)}\n```\nls\n```\nThen run this:\n{block}\n{prose(200)}"
    assert any(f"Then run this:\n{block}" in text[p.start : p.stop] for p in split(0, text))


def test_every_excerpt_of_a_long_code_block_has_whole_lines_and_paired_fences():
    code = [f"    total_{n} = compute({n})" for n in range(120)]
    text = "\n".join(["Here:", "```python", *code, "```", "Done."])
    for chosen in itertools.combinations(split(0, text), 2):
        lines = excerpt(text, chosen).splitlines()
        fences = [line for line in lines if line.startswith("```")]
        assert fences == ["```python", "```"] * (len(fences) // 2) != []
        assert set(lines) <= {*code, *fences, GAP, "Here:", "Done."}
