import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.web import Page, best_passages, rank_passages

FILLER = "".join(f"Entry {n} of the harbour log lists weather and nothing else of note.\n" for n in range(60))


@pytest.mark.parametrize("budget", [150, 600, 4000])
def test_the_answer_is_found_deep_in_a_page(budget):
    text = f"{FILLER}The keeper winds the clockwork every four hours.\n{FILLER}"
    excerpt = best_passages(text, "How often is the clockwork wound by keepers?", budget)
    assert "every four hours" in excerpt and len(excerpt) <= budget


def test_passages_come_in_page_order_under_their_heading():
    text = (
        f"## Lamp\n{FILLER}It burns paraffin.\n{FILLER}## Bell\n{FILLER}Paraffin never oils the brass bell.\n"
    )
    excerpt = best_passages(text, "paraffin brass", 1000)
    marks = [excerpt.index(part) for part in ("## Lamp", "burns paraffin", "## Bell", "brass bell")]
    assert marks == sorted(marks) and "[…]" in excerpt


@pytest.mark.parametrize(
    ("filler", "fact", "question"),
    [
        ("今天港口的天气很好，没有别的事情。", "灯塔的高度是四十二米。", "灯塔有多高？"),
        ("今日の港は晴れていて、特に何もない。", "灯台の高さは四十二メートルです。", "灯台の高さは？"),
        ("오늘 항구의 날씨는 맑았다. ", "등대의 높이는 사십이 미터이다.", "등대 높이가 얼마인가?"),
    ],
)
def test_scripts_without_spaces(filler, fact, question):
    assert fact in best_passages(filler * 200 + fact + filler * 200, question, 600)


def test_a_short_page_is_whole_and_an_unrelated_one_gives_its_beginning():
    assert best_passages("Short.", "zebra", 600) == "Short."
    assert best_passages(FILLER, "zebra", 600).startswith("Entry 0 ")


def test_across_pages_the_relevant_ones_share_the_budget_and_a_mirror_adds_nothing():
    lamp, bell = f"{FILLER}The lamp burns paraffin.\n", f"The bell is brass.\n{FILLER}"
    pages = [Page("", "", text) for text in (FILLER, bell, lamp, lamp)]
    found = dict(rank_passages(pages, "What does the lamp burn, and what is the bell made of?", 700))
    assert set(found) == {1, 2} and "brass" in found[1] and "paraffin" in found[2]


words = st.lists(st.sampled_from(["## ", "\n", "lamp ", "灯台", ". ", '"', "NEAR(", "*", "x" * 90])).map(
    "".join
)


@given(st.lists(words.map(lambda text: text * 9), max_size=3), words | st.text(), st.integers(-5, 1500))
def test_the_budget_holds_whatever_the_text_and_question(pages, question, budget):
    assert sum(len(text) for _, text in rank_passages(pages, question, budget)) <= max(budget, 0)
