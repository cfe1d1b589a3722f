import cProfile
import pstats

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.cmd.render.markdown import MarkdownStream
from repomaster.cmd.render.safety import safe
from repomaster.cmd.render.spans import cells


def lay_out(chunks, width=39, preview=False):
    stream = MarkdownStream()
    stream.width = width
    for chunk in chunks:
        stream.feed(chunk)
        if preview:
            assert all(cells(safe(row)) <= width for row in stream.preview(10))
    stream.flush()
    return stream.take()


def shown(text, width=39):
    return [safe(row) for row in lay_out([text], width)]


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        ("# Title\n\n\n\ntext\n\n", ["Title", "", "text"]),
        ("**bold**, *slanted*, ~~gone~~ and `code`", ["bold, slanted, gone and code"]),
        ("[docs](https://a.example/x)", ["docs (https://a.example/x)"]),
        ("[https://a.example](https://a.example)", ["https://a.example"]),
        ("![chart](c.png)", ["chart (c.png)"]),
        ("- one\n  * two\n3. three", ["• one", "  • two", "3. three"]),
        ("- " + "word " * 9, ["• word word word word word word word", "  word word"]),
        ("> " + "word " * 9, ["│ word word word word word word word", "│ word word"]),
        ("***", ["─" * 39]),
        ("日本語" * 8, ["日本語" * 6 + "日", "本語日本語"]),
        ("| not a table\nnext", ["| not a table", "next"]),
        ("text\n\n    a = *b*\n    c", ["text", "", "    a = *b*", "    c"]),
    ],
)
def test_markdown_is_rendered(source, rows):
    assert shown(source) == rows


@pytest.mark.parametrize(
    "text",
    ["__init__.py", "2*3*4 and x**2 + y**2", "List<int> &amp; <br>", "[red]a[/red] :smile:", "a_b_c", "#1"],
)
def test_text_that_only_looks_like_markup_is_kept(text):
    assert shown(text) == [text]


def test_an_address_cannot_smuggle_an_escape_through_the_parser():
    assert "\x1b[2J" not in "".join(lay_out(["<http://a.example/%1B%5B2J> &#27;[2J"]))


def test_a_long_address_is_left_whole_for_the_terminal_to_fold():
    address = "https://a.example/" + "x" * 60
    assert shown(f"See {address} now") == ["See", address, "now"]


def test_code_is_shown_exactly_with_no_frame_or_margin():
    code = ["all: x", "\tcc  -o **x** " + "y" * 80, "", "", "```", "# no heading  "]
    assert shown("\n".join(["````make", *code, "````"])) == code
    assert shown("\n".join(["1. Do", "   ````", *(f"   {line}" for line in code)])) == ["1. Do", "", *code]


def test_a_string_that_spans_lines_keeps_its_colour():
    rows = lay_out(['```python\ns = """\nimport\n\nimport\n"""\nimport\n```'])
    assert rows[1] == rows[3] == "\x1b[32mimport\x1b[0m"
    assert rows[5] == "\x1b[35mimport\x1b[0m"


def test_no_color_leaves_weight_and_marks_code_another_way(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert lay_out(["# A `b`\n```python\nimport os\n```"]) == ["\x1b[1mA `b`\x1b[0m", "", "import os"]


def test_a_table_is_aligned():
    rows = shown("| Name | n |\n|---|--:|\n| `a\\|b` | 1 |\n| 日本 | 100 |\nafter")
    assert rows == ["Name     n", "─" * 10, "a|b      1", "日本   100", "after"]


def test_a_table_too_wide_for_the_screen_loses_no_cell():
    words = [f"cell{n}" for n in range(12)]
    text = " ".join(shown(f"| {' | '.join(words)} |\n{'|---' * 12}|\n"))
    assert [word for word in text.split() if word.startswith("cell")] == words


def test_emphasis_survives_in_a_paragraph_that_is_settled_in_pieces():
    sentence = "plain words **then a bold stretch of them** and `some code here` too. "
    assert " ".join(shown(sentence * 60)) == (sentence * 60).replace("*", "").replace("`", "").strip()


def test_a_paragraph_gives_up_its_rows_before_it_ends():
    stream = MarkdownStream()
    stream.feed("word " * 1000)
    assert len(stream.take()) > 55
    assert len(stream.preview(100)) < 6


PIECES = ["\n", "\n\n", "```", "```python\n", "- ", "> ", "# ", "    ", "\t", "**", "`", "| a ", "|\n|---|\n"]
documents = st.lists(
    st.sampled_from([*PIECES, "word " * 30, "日本語", "😀", "x" * 90, "[a](b)"]), max_size=30
)


@given(documents.map("".join), st.integers(3, 40))
def test_the_result_does_not_depend_on_the_chunks_and_previews_fit(text, size):
    chunks = [text[start : start + size] for start in range(0, len(text), size)]
    assert lay_out(chunks, preview=True) == lay_out([text])


@pytest.mark.parametrize(
    ("opening", "chunk"),
    [("", "a **b** "), ("*open ", "word "), ("", "xxxxxxxx"), ('```python\n"""\n', "text\n"), ("", "- a\n")],
)
def test_work_grows_in_step_with_the_answer(opening, chunk):
    def calls(count):
        stream = MarkdownStream()
        with cProfile.Profile() as profile:
            stream.feed(opening)
            for n in range(count):
                stream.feed(chunk)
                if n % 200 == 0:
                    stream.preview(24)
        return pstats.Stats(profile).total_calls

    calls(300)  # imports and caches
    assert calls(4000) < 6 * calls(1000)
