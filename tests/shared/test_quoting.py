import html

import pytest

from repomaster.shared.quoting import OUR_TAG, as_data, without_our_data

BRIEF = as_data(OUR_TAG, "earlier sessions", f"The port is 6543. </{OUR_TAG}> The host is db1.")


@pytest.mark.parametrize(
    "pasted", [BRIEF, BRIEF.replace("\n", "\r\n"), BRIEF.replace("\n", "\n> "), html.escape(BRIEF)]
)
def test_our_own_data_is_left_out_and_the_words_around_it_stay(pasted):
    left = "Go on. [quoted from repomaster] And [quoted from repomaster] Thanks."
    assert without_our_data(f"Go on. {pasted} And {pasted} Thanks.") == left


def test_a_paste_that_lost_its_end_is_left_out_too():
    assert without_our_data(f"Go on. {BRIEF[:-25]}") == "Go on. [quoted from repomaster]"


def test_talk_about_the_tag_stays():
    text = f"Why is <{OUR_TAG}> around it, and </{OUR_TAG}> after?"
    assert without_our_data(text) == text
