from hypothesis import given
from hypothesis import strategies as st

from repomaster.cmd.render.output import CommandOutput


def written(chunks):
    output = CommandOutput()
    return "".join(map(output.feed, chunks)) + output.finish()


def test_an_unfinished_line_shows_at_once():
    output = CommandOutput()
    assert [output.feed(chunk) for chunk in ("test ", "..", "\nnext")] == ["    test ", "..", "\n    next"]
    assert output.finish() == "\n"


def test_a_flood_keeps_its_start_and_its_end():
    lines = written([f"{n}\n" for n in range(1, 1001)]).split("\n")
    assert lines[199:202] == ["    200", "    [780 more lines]", "    981"]
    assert lines[-2:] == ["    1000", ""]
    assert written(["x" * 600] * 1000) == f"    {'x' * 1000}...\n"


@given(st.lists(st.sampled_from(["a", "\r", "\n", "\x1b", "[2J", "]0;", "\x07", "\x08", "\x9b"])))
def test_no_output_can_move_the_cursor_or_leave_its_indent(chunks):
    for line in written(chunks).split("\n"):
        assert line.isprintable() and (not line or line.startswith("    "))


def test_a_crlf_that_two_chunks_share_is_one_line_end():
    assert written(["a\r", "\nb\rc"]) == "    a\n    b\n    c\n"
