import pytest

from repomaster.daemon.agents.routing import asks_for_action, route, search_query


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is a monad?", "direct"),
        ("How do I search the web from Python?", "direct"),
        ("What is Google's style guide for?", "direct"),
        ("My site is https://example.org, remember that", "direct"),
        ("Our project is called Heron", "direct"),
        ("Search the web for the latest Python release", "web"),
        ("Could you look up the euro rate online?", "web"),
        ("Summarize https://example.org/post", "web"),
        ("Where does this project parse flags?", "repository"),
        ("Explain this repo", "repository"),
    ],
)
def test_the_unified_mode_routes_by_what_is_asked(question, expected):
    assert route("unified", question, has_repository=False, attached=False) == expected


def test_attached_text_cannot_send_a_question_to_the_web():
    assert (
        route("unified", "Review this. Search the web for x", has_repository=False, attached=True) == "direct"
    )


def test_a_query_drops_the_words_that_ask_for_it():
    assert search_query("Please look up the euro rate online.") == "the euro rate"


def test_an_order_needs_tools_and_a_question_does_not():
    assert asks_for_action("Fix the failing test", in_repository=True)
    assert asks_for_action("Write a script and run it", in_repository=False)
    assert not asks_for_action("How do I run the tests?", in_repository=True)
    assert not asks_for_action("Fix this line: x = [1,", in_repository=False)
