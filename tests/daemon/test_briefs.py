"""The choice of a brief's sessions, and how its quotations are fitted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.briefs.choosing import choose
from repomaster.daemon.briefs.prompts import is_about_the_work
from repomaster.daemon.briefs.quotations import Line, laid_out
from repomaster.daemon.memory import Session
from repomaster.shared.exchange import without_preamble
from repomaster.shared.naming import Address

texts = st.text(st.sampled_from("ab .\n\x1b\ud800é"), max_size=30).map(lambda text: text * 20)


@given(
    st.lists(st.tuples(texts, st.floats(0.5, 6)), max_size=6), st.integers(60, 900), st.sets(st.just("ab"))
)
def test_quotations_fit_their_room_and_are_one_printable_line_each(quotations, chars, asked):
    texts = laid_out([Line("Said:", *each, is_match=True) for each in quotations], chars, asked)
    assert len("\n".join(texts)) <= chars
    assert all(text.isprintable() and text.startswith("Said:") for text in texts)


def test_a_shortened_quotation_keeps_what_was_asked_about_and_leaves_a_short_one_whole():
    filler = "Nothing else was looked at. " * 100
    lines = [
        Line("A:", f"{filler}Which port has staging?\nIt is 6543. {filler}", is_match=True),
        Line("B:", "Short."),
    ]
    long, short = laid_out(lines, 200, {"staging", "port"})
    assert "Which port has staging? It is 6543." in long and short == 'B: "Short."'


def chosen(prompt, branch="", matches=None, **sessions):
    """Each session is its branch and then its files. The latest comes first."""
    latest_first = [
        Session(id, Address("u", "unified"), branch=said.split()[0], files=tuple(said.split()[1:]))
        for id, said in sessions.items()
    ]
    return [each.id for each in choose(latest_first, prompt, branch, matches or {}, ())]


def test_named_files_the_branch_and_the_text_each_beat_being_later():
    sessions = {"a": "main a.py", "b": "main b.py", "c": "main c.py", "d": "fix src/loginForm.ts"}
    assert chosen("Go on", **sessions) == ["a", "b", "c"]
    assert chosen("Fix the login", **sessions)[0] == "d"
    assert chosen("Go on", "fix", **sessions)[0] == "d"
    assert chosen("Go on", matches={"d": 0.01}, **sessions)[0] == "d"


def test_a_second_session_on_the_same_files_makes_way():
    assert chosen("Go on", a="m a.py", b="m a.py", c="m c.py", d="m d.py") == ["a", "c", "d"]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Fix the flaky login test", True),
        ("Add dark mode", True),
        ("ok, back to billing", True),
        ("/review", True),
        ("Why does this fail in `make test`?", True),
        ("<system_instruction>\nUse the tools here.</system_instruction> What is the speed of light?", False),
        ("Explain the event loop.", False),
        ("How does TCP/IP work?", False),
        ("What does src/billing.py do?", True),
        ("Write a haiku about autumn", False),
    ],
)
def test_a_task_is_no_general_question(prompt, expected):
    assert is_about_the_work(without_preamble(prompt)) == expected
