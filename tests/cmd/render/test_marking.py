import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.cmd.render.marking import MARK, Marker
from repomaster.cmd.render.spans import cells


def marked(query, text):
    row = Marker(query).mark([(text, "")])
    assert "".join(piece for piece, _ in row) == text
    return "".join(piece if style == MARK else " " for piece, style in row).split()


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("why did the retry fail", "The retries failed", ["retries", "failed"]),
        ("migra", "a Migration, no emigrant", ["Migra", "migra"]),
        ("cafe", "at the Café", ["Café"]),
        ("user", "getUserName", ["User"]),
        ("src/app.py", "in src/app.py:3", ["src/app.py"]),
        ("备份", "先备份再迁移", ["备份"]),
        ("a.c (", "abc a.c (", ["a.c", "("]),
        ("", "anything", []),
    ],
)
def test_a_query_is_marked_in_the_forms_that_find_it(query, text, expected):
    assert marked(query, text) == expected


def test_an_excerpt_is_from_where_most_of_the_query_is():
    text = "lock " + "filler " * 60 + "the lock timed out " + "filler " * 60
    (row,) = Marker("lock timed").excerpt(text, 50, 1)
    assert "the lock timed out" in "".join(piece for piece, _ in row)


@given(st.text(max_size=8), st.text(max_size=300), st.integers(5, 60), st.integers(1, 4))
def test_an_excerpt_fits_its_room(query, text, width, height):
    rows = Marker(query).excerpt(f"{text} {query} {text}", width, height)
    assert 0 < len(rows) <= height
    assert all(sum(cells(piece) for piece, _ in row) <= width for row in rows)
